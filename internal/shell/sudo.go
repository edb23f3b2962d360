package shell

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"io"
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/transport"
)

//go:embed sudo.sh
var sudoScript string

// SudoError is sudo's refusal.
type SudoError struct {
	Said string
	// WrongPassword means that another try could only lock the account.
	WrongPassword bool
}

func (e *SudoError) Error() string { return e.Said }

// Sudo opens root shells on one host, and remembers what that takes there.
type Sudo struct {
	Password string

	needsTerminal bool
	refusal       error
}

// Open starts a shell as root. The password is sent only if sudo asks for it, and a terminal is
// used only if sudo insists.
func (u *Sudo) Open(ctx context.Context, conn *transport.Conn) (*Shell, error) {
	if u.refusal != nil {
		return nil, u.refusal
	}
	sh, err := u.open(ctx, conn)
	refusal, refused := errors.AsType[*SudoError](err)
	if refused && !u.needsTerminal && strings.Contains(refusal.Said, "tty") {
		u.needsTerminal = true
		return u.Open(ctx, conn)
	}
	if refused {
		err = fault.WithHint(err, refusal.hint())
		if refusal.WrongPassword {
			u.refusal = err
		}
	}
	return sh, err
}

func (e *SudoError) hint() string {
	switch {
	case e.WrongPassword:
		return "check the sudo password"
	case strings.Contains(e.Said, "not found"):
		return "install sudo on the host, or log in as root"
	case strings.Contains(e.Said, "password"):
		return "give the sudo password (ssh.sudo_password, or --ask-sudo-password), or a NOPASSWD rule for this user"
	}
	return "allow this user to run /bin/sh with sudo, or log in as root"
}

func (u *Sudo) open(ctx context.Context, conn *transport.Conn) (*Shell, error) {
	// The outer shell reads the script without reading ahead, so that the password goes to sudo.
	start, err := begin(ctx, conn, `exec /bin/sh -c 'while read -r line; do eval "$line"; done'`, u.needsTerminal)
	if noCommand, ok := errors.AsType[*NoCommandError](err); ok {
		return nil, &SudoError{Said: noCommand.Said}
	}
	if err != nil {
		return nil, err
	}
	defer start.finish()

	mark, ask := rand.Text(), "-n"
	if u.Password != "" {
		ask = "-S"
	}
	start.frames.marker = []byte("\x1e" + mark)
	script := strings.ReplaceAll(strings.TrimSpace(Compact(sudoScript)), "\n", "; ")
	_, _ = io.WriteString(start.stdin, spareLines+Join("set", "--", mark, ask)+"; "+script+"\n")
	for asked := false; ; asked = true {
		kind, _, err := start.frames.next(start)
		switch {
		case err != nil:
			err = start.failure(err)
			if noCommand, ok := errors.AsType[*NoCommandError](err); ok {
				// Where sudo allows one try, it does not ask again.
				return nil, &SudoError{Said: noCommand.Said, WrongPassword: asked && strings.Contains(noCommand.Said, "incorrect password")}
			}
			return nil, err
		case kind != frameFeed:
			return start.greet()
		case asked:
			start.Close(start.ctx)
			return nil, &SudoError{Said: "sudo refused the password", WrongPassword: true}
		}
		_, _ = io.WriteString(start.stdin, u.Password+"\n")
	}
}
