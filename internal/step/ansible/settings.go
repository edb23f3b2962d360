package ansible

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/source"
	"github.com/muster/muster/internal/step/action"
)

// settings is the [defaults] section of the user's ansible.cfg. An environment variable beats that
// file, so muster must know what is in it before it sets one.
type settings struct {
	dir    string
	values map[string]string
}

func readSettings(a *action.Action) settings {
	named := os.Getenv("ANSIBLE_CONFIG")
	if text, given := a.Step.Env["ANSIBLE_CONFIG"]; given {
		named, _ = text.Render(a.Scope) // an error comes up again when the command starts
	}
	for _, candidate := range []string{named, filepath.Join(named, "ansible.cfg"), "ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"} {
		path, err := source.Resolve(a.LocalDir(), candidate)
		if err != nil {
			continue
		}
		// Ansible ignores a file in a working folder that anyone may write to.
		if info, err := os.Stat(a.LocalDir()); candidate == "ansible.cfg" && err == nil && info.Mode()&0o002 != 0 {
			continue
		}
		if data, err := os.ReadFile(path); err == nil {
			return settings{filepath.Dir(path), parseDefaults(string(data))}
		}
	}
	return settings{}
}

func parseDefaults(text string) map[string]string {
	values, section := map[string]string{}, ""
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, " ;")
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			section = line
		} else if i := strings.IndexAny(line, "=:"); i > 0 && section == "[defaults]" {
			values[strings.ToLower(strings.TrimSpace(line[:i]))] = strings.TrimSpace(line[i+1:])
		}
	}
	return values
}

func (s settings) get(variable, key string) string { return cmp.Or(os.Getenv(variable), s.values[key]) }

// paths returns a list of paths in a form that means the same in the environment.
func (s settings) paths(variable, key string) string {
	if os.Getenv(variable) != "" || s.values[key] == "" {
		return os.Getenv(variable)
	}
	paths := strings.Split(s.values[key], ":")
	for i, path := range paths {
		if path != "" && !strings.ContainsAny(path[:1], "/~${") {
			paths[i] = filepath.Join(s.dir, path)
		}
	}
	return strings.Join(paths, ":")
}
