package sandbox

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// account is a user of the sandbox. os/user would not do: it has no shell, and may ask the
// computer's directory service.
type account struct {
	name, home, shell string
	uid, gid          uint32
}

// table reads a file like /etc/passwd, leaving out lines that lack a field.
func table(file string, fields int) [][]string {
	text, _ := os.ReadFile(file)
	var rows [][]string
	for line := range strings.SplitSeq(string(text), "\n") {
		if row := strings.Split(line, ":"); len(row) == fields {
			rows = append(rows, row)
		}
	}
	return rows
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}

func lookUpAccount(name string) (account, error) {
	for _, row := range table("/etc/passwd", 7) {
		uid, hasUID := parseID(row[2])
		gid, hasGID := parseID(row[3])
		if row[0] == name && hasUID && hasGID {
			return account{name: name, home: row[5], shell: cmp.Or(row[6], "/bin/sh"), uid: uid, gid: gid}, nil
		}
	}
	return account{}, fmt.Errorf("there is no user %q", name)
}

func (a account) environment() []string {
	return []string{"HOME=" + a.home, "USER=" + a.name, "LOGNAME=" + a.name, "SHELL=" + a.shell, "PATH=" + searchPath}
}

func (a account) credential() *syscall.Credential {
	if a.uid == 0 && !hasAllUsers() {
		return nil
	}
	credential := &syscall.Credential{Uid: a.uid, Gid: a.gid, Groups: []uint32{a.gid}}
	for _, row := range table("/etc/group", 4) {
		if gid, ok := parseID(row[2]); ok && slices.Contains(strings.Split(row[3], ","), a.name) {
			credential.Groups = append(credential.Groups, gid)
		}
	}
	return credential
}

// authorizes passes over a line with options, since the limits that they set would not be kept.
func (a account) authorizes(key ssh.PublicKey) bool {
	rest, _ := os.ReadFile(filepath.Join(a.home, ".ssh", "authorized_keys"))
	for {
		listed, _, options, after, err := ssh.ParseAuthorizedKey(rest)
		if err != nil {
			return false
		}
		if len(options) == 0 && bytes.Equal(listed.Marshal(), key.Marshal()) {
			return true
		}
		rest = after
	}
}
