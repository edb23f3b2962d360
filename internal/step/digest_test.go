package step_test

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/step"
	"github.com/muster/muster/internal/step/steptest"
)

func TestDigest(t *testing.T) {
	t.Parallel()
	digest := func(text, secret string, changed string) string {
		b := steptest.New(t)
		for _, name := range []string{"a.sh", "tree/deep/file", "roles/web/tasks/main.yml", "more.yml", "unrelated.yml"} {
			b.Write(name, "before")
		}
		b.Write("site.yml", "- import_playbook: more.yml")
		if changed != "" {
			b.Write(changed, "after")
		}
		sum, err := step.Digest(b.Parse(text), steptest.Scope(1, secret))
		if err != nil {
			t.Fatal(err)
		}
		return sum
	}
	const token, play = `"${{ secrets.TOKEN }}"`, `ansible: {playbook: site.yml}`
	for _, c := range []struct {
		before, after, changed string
		same                   bool
	}{
		{before: `script: a.sh`, after: `{script: a.sh, name: x, retries: 2, timeout: 1m, always: true}`, same: true},
		{before: `script: a.sh`, changed: "a.sh"},
		{before: `run: x`, after: `local: x`},
		{before: `run: x`, after: `{run: x, sudo: true}`},
		{before: `run: x`, after: `{run: x, env: {A: ""}}`},
		{before: `{run: x, env: {A: ` + token + `, B: "${{ host.port }}"}}`, same: true},
		{before: `file: {content: ` + token + `, to: x}`},
		{before: `file: {from: tree, to: x}`, same: true},
		{before: `file: {from: tree, to: x}`, changed: "tree/deep/file"},
		{before: play, changed: "roles/web/tasks/main.yml"},
		{before: play, changed: "more.yml"},
		{before: play, changed: "unrelated.yml", same: true},
		{before: `chef: {run_list: [a]}`, after: `chef: {run_list: [a, b]}`},
	} {
		if c.after == "" {
			c.after = c.before
		}
		if same := digest(c.before, "one", "") == digest(c.after, "two", c.changed); same != c.same {
			t.Errorf("%+v: same is %v", c, same)
		}
	}
	// Journals hold digests: were this to change, every user's steps would run again.
	if got := digest(`{run: "true", sudo: true}`, "", ""); got != "acc9c2bade847aea3c9b702069a73eeb" {
		t.Errorf("the digest has changed to %s", got)
	}
}

func TestCheckFindsWhatWouldFailOnAnyHost(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	b := steptest.New(t)
	b.Write("wide.sh", "\xff\xfee\x00")
	b.Write("site.yml", "[]")
	for text, want := range map[string]string{
		`script: wide.sh`: "UTF-16",
		`ansible: {playbook: site.yml, command: no-such-ansible}`: "no-such-ansible",
		`chef: {server: "https://chef.test"}`:                     "licence",
		`chef: {product: cinc}`:                                   "no Chef server",
		`chef: {product: cinc, server: "https://chef.test"}`:      "no key",
	} {
		if err := step.Check(b.Env, b.Parse(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
