package ansible

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/secret"
)

// Sources lists the playbook and what it stands on in its folder: Ansible's usual subfolders, and the
// YAML files and templates that it names. The rest of the folder may change without changing the play.
func Sources(playbook string) ([]string, error) {
	dir := filepath.Dir(playbook)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	sources := []string{playbook}
	for i := 0; i < len(sources); i++ {
		text, _ := os.ReadFile(sources[i]) // a folder names nothing
		for _, entry := range entries {
			name, path := entry.Name(), filepath.Join(dir, entry.Name())
			named := slices.Contains([]string{".yml", ".yaml", ".j2"}, filepath.Ext(name)) && bytes.Contains(text, []byte(name)) && name != "muster.yaml"
			if (named || isUsual(name)) && !slices.Contains(sources, path) {
				sources = append(sources, path)
			}
		}
	}
	return sources, nil
}

func isUsual(name string) bool {
	return strings.HasSuffix(name, "_plugins") || slices.Contains([]string{
		"ansible.cfg", "collections", "files", "group_vars", "handlers", "host_vars", "library", "module_utils", "roles", "tasks", "templates", "vars",
	}, name)
}

// stage copies the playbook's folder to dir, with links followed. Hidden folders stay behind, muster's
// state among them. So does a key or a secret that lies beside the playbook, unless the playbook names it.
func stage(playbook, dir string, secrets *secret.Set) error {
	text, err := os.ReadFile(playbook)
	if err != nil {
		return err
	}
	from := filepath.Dir(playbook)
	return copyTree(from, dir, nil, func(path string, info fs.FileInfo) bool {
		name, beside := filepath.Base(path), filepath.Dir(path) == from
		switch {
		case info.IsDir():
			return name != ".muster" && name != ".git" && (!beside || name[0] != '.')
		case !beside || path == playbook || bytes.Contains(text, []byte(name)) || info.Size() > 1<<20:
			return true
		}
		data, err := os.ReadFile(path)
		return err == nil && !bytes.Contains(data, []byte("PRIVATE KEY-----")) && secrets.Mask(string(data)) == string(data)
	})
}

// copyTree skips what is neither a file nor a folder, and a link back to one of the folders above.
func copyTree(from, to string, above []fs.FileInfo, wanted func(string, fs.FileInfo) bool) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	self, err := os.Stat(from)
	if err != nil || slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(self, other) }) {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	staging, err := os.Stat(to)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		info, err := os.Stat(path)
		switch {
		case err != nil || !info.IsDir() && !info.Mode().IsRegular() || !wanted(path, info):
			continue
		case info.IsDir():
			err = copyTree(path, target, append(above, self, staging), wanted)
		default:
			err = copyFile(path, target, info.Mode().Perm())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string, mode fs.FileMode) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = out.ReadFrom(in)
	return errors.Join(err, out.Close())
}
