package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/config"
)

func TestStepsThatBreakARuleAreRefused(t *testing.T) {
	for step, want := range map[string]string{
		`{name: x}`:              "needs one of",
		`{run: a, local: b}`:     "both run and local",
		`{local: a, sudo: true}`: "sudo has no meaning",
		`{fetch: {from: a, to: b}, ok_exit_codes: [1]}`:          "ok_exit_codes has no meaning",
		`{run: a, env: {1X: y}}`:                                 "cannot name an environment variable",
		`{run: a, args: ["${{ secrets.A }}"]}`:                   "in env",
		`{run: a, ok_exit_codes: [256]}`:                         "between 0 and 255",
		`{file: {to: a}}`:                                        "either from or content",
		`{file: {content: a, to: b, mode: "0999"}}`:              "octal",
		`{chef: {policy_name: a}}`:                               "needs policy_group",
		`{chef: {policy_name: a, policy_group: b, run_list: c}}`: "its own run list",
		`{chef: {server: chef.example.com}}`:                     "is a URL",
	} {
		_, err := config.Parse(filepath.Join(t.TempDir(), "muster.yaml"), []byte("groups: {g: {hosts: [h], steps: ["+step+"]}}"), config.Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", step, err, want)
		}
	}
}
