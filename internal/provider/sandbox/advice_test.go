package sandbox

import (
	"strings"
	"testing"
)

func TestAdvice(t *testing.T) {
	for _, test := range []struct{ output, asUser, asRoot string }{
		{"System has not been booted with systemd as init system (PID 1). Can't operate.", "no systemd", "no systemd"},
		{"nginx: [emerg] bind() to 0.0.0.0:80 failed (13: Permission denied)", "below 1024", "below 1024"},
		{"OSError: [Errno 98] Address already in use", "host.address", "host.address"},
		{`sysctl: permission denied on key "vm.swappiness"`, "kernel", "kernel"},
		{"Reading package lists...\nE: setgroups 65534 failed - setgroups (1: Operation not permitted)", "install packages", ""},
		{"dpkg: error processing archive hello.deb (--unpack):", "install packages", ""},
		{"chown: changing ownership of '/srv/www': Invalid argument", "no user but root", ""},
		{"sh: 1: cannot create /usr/lib/os-release: Permission denied", "in place", ""},
		{"sh: 1: ./setup.sh: Permission denied", "", ""},
		{"E: Unable to locate package ngnix", "", ""},
	} {
		for rootless, want := range map[bool]string{true: test.asUser, false: test.asRoot} {
			if got := advise(test.output, rootless); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%q, rootless %t: got %q, want %q", test.output, rootless, got, want)
			}
		}
	}
}
