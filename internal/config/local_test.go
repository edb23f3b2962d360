package config

import (
	"strings"
	"testing"
)

func TestQEMURules(t *testing.T) {
	for _, test := range []struct {
		change func(*QEMU)
		want   string
	}{
		{func(q *QEMU) { q.Memory, q.DiskSize, q.Ports = "1.5GiB", "40960m", List{"80", "443", "8022:22"} }, ""},
		{func(q *QEMU) { q.Image, q.Checksum = "https://example.com/a.img", "https://example.com/SHA256SUMS" }, ""},
		{func(q *QEMU) { q.Image = "https://example.com/a.img" }, "needs a checksum"},
		{func(q *QEMU) { q.Image = "nbd://example.com/a.img" }, "https://"},
		{func(q *QEMU) { q.Checksum = "sha512:" + strings.Repeat("0", 64) }, "hex digits"},
		{func(q *QEMU) { q.Append = "quiet" }, "need a kernel"},
		{func(q *QEMU) { q.CPUs = 0 }, "from 1"},
		{func(q *QEMU) { q.Memory = "2048" }, "with a unit"},
		{func(q *QEMU) { q.DiskSize = "NaNG" }, "with a unit"},
		{func(q *QEMU) { q.Ports = List{"0.0.0.0:80:80"} }, "HOST:GUEST"},
		{func(q *QEMU) { q.Ports = List{"70000"} }, "65535"},
		{func(q *QEMU) { q.Ports = List{"8080:80", "8080:81"} }, "already"},
	} {
		q := QEMU{Image: "disk.qcow2", CPUs: 2, Memory: "2G"}
		test.change(&q)
		got := q.check()
		if test.want == "" && len(got) > 0 || test.want != "" && (len(got) != 1 || !strings.Contains(got[0].message, test.want)) {
			t.Errorf("%+v: got %v, want %q", q, got, test.want)
		}
	}
}
