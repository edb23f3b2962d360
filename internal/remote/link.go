package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/pause"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/transport"
)

// link is one connection, with a shell for the login user and one for root. Where the server
// allows a single session, they take turns.
type link struct {
	conn        *transport.Conn
	entrance    *entrance
	sudo        *shell.Sudo
	user, root  *shell.Shell
	bootID      string
	agentSocket string
}

func (l *link) close() {
	if l != nil {
		_ = l.conn.Close()
	}
}

func (l *link) alive() bool { return l != nil && l.conn.Err() == nil }

// Any returns a shell that is open already, if there is one.
func (l *link) Any(ctx context.Context) (*shell.Shell, error) {
	return l.As(ctx, l.root != nil)
}

// As returns the login user's shell, or root's.
func (l *link) As(ctx context.Context, root bool) (*shell.Shell, error) {
	wanted, other, open := &l.user, &l.root, shell.Open
	if root && (l.user == nil || !l.user.Root) {
		wanted, other, open = &l.root, &l.user, l.sudo.Open
	}
	if *wanted != nil && !(*wanted).Ended() {
		return *wanted, nil
	}
	// sshd frees a session a moment after it has reported its end.
	for delay := 5 * time.Millisecond; ; delay *= 2 {
		sh, err := open(ctx, l.conn)
		switch _, noCommand := errors.AsType[*shell.NoCommandError](err); {
		case noCommand, errors.Is(err, shell.ErrNoSession) && delay > time.Second:
			// A new login will tell whether that is for good.
			return nil, fmt.Errorf("%w: %w", shell.ErrLost, err)
		case !errors.Is(err, shell.ErrNoSession):
			*wanted = sh
			return sh, err
		case *other != nil:
			closing, cancel := context.WithTimeout(ctx, 10*time.Second)
			(*other).Close(closing)
			cancel()
			*other = nil
		default:
			if err := pause.For(ctx, delay); err != nil {
				return nil, err
			}
		}
	}
}
