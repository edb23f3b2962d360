package remote

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/transport"
)

// attempt is one try at one entrance: a dial, a login and a first command.
type attempt struct {
	lane   *lane
	cancel context.CancelFunc
	// began is zero while the attempt waits for its turn, and greeted until sshd has spoken.
	began, greeted time.Time
	abandoned      bool
}

// report is news of an attempt, for the race.
type report struct {
	attempt *attempt
	stage   stage
	link    *link
	err     error
}

type stage int

const (
	stageBegan stage = iota
	stageGreeted
	stageOver
)

// try makes the attempt. queue is false for a host that has not been answering, whose tries cost
// next to nothing.
func (h *Host) try(ctx context.Context, e *entrance, options transport.DialOptions, queue bool, tell func(stage)) (*link, error) {
	if err := e.server.awaitRoom(ctx, false); err != nil {
		return nil, err
	}
	answered := func() {}
	if queue {
		var done func()
		var err error
		if answered, done, err = h.pool.admit(ctx); err != nil {
			return nil, err
		}
		defer done()
	}
	tell(stageBegan)
	began := time.Now()

	// The greeting arrives on a goroutine of the SSH library, which may outlive a cancelled dial.
	var mu sync.Mutex
	reserved, over := false, false
	options.OnBanner = func(version string) {
		mu.Lock()
		defer mu.Unlock()
		if over {
			return
		}
		answered()
		e.server.greeted(version)
		tell(stageGreeted)
		reserved = e.server.awaitRoom(ctx, true) == nil
	}
	conn, err := h.pool.dialer.Dial(ctx, e.route, options)
	mu.Lock()
	over = true
	e.server.settle(reserved, charge(err))
	mu.Unlock()
	if err != nil {
		return nil, err
	}
	sh, err := shell.Open(ctx, conn)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	h.pool.noteLogin(time.Since(began))
	return &link{conn: conn, entrance: e, sudo: &h.sudo, user: sh, bootID: sh.BootID, agentSocket: sh.AgentSocket}, nil
}

// charge is what a server with penalties holds against a dial that ended in err.
func charge(err error) time.Duration {
	dial, ok := errors.AsType[*transport.DialError](err)
	switch {
	case !ok:
		return 0
	case dial.Stage == transport.StageLogin:
		return failedLoginCharge
	case dial.ServerVersion != "":
		return noLoginCharge
	}
	return 0
}
