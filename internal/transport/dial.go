package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// The longest that each stage may take. They can be generous, as callers need not wait for one dial
// to end before they start the next.
const (
	connectLimit     = 15 * time.Second
	bannerLimit      = 20 * time.Second
	keyExchangeLimit = 30 * time.Second
	loginLimit       = 45 * time.Second
)

// DialOptions vary one dial.
type DialOptions struct {
	// Pinned, if set, are the only host keys that count.
	Pinned []ssh.PublicKey
	// Attempt counts the logins on this route that were refused so far. After one, the keys that did
	// not fit into that connection come first.
	Attempt int
	// NISTOnly leaves out the algorithms that a host in FIPS mode may offer and then reject.
	NISTOnly bool
	// OnBanner is called when the target has sent its version.
	OnBanner func(serverVersion string)
}

// Dial makes one connection to the route's target and logs in. It does not retry. Every error is a
// *DialError. Cancelling ctx aborts the dial, but not a Conn that was returned.
func (d *Dialer) Dial(ctx context.Context, r *Route, o DialOptions) (*Conn, error) {
	var via *Conn
	if r.via != nil {
		var err error
		if via, err = d.hop(r.via).connection(ctx, d, r.via); err != nil {
			return nil, jumpError(r.via, err)
		}
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	a := &attempt{abort: abort}
	defer a.pause()

	a.enter(StageConnect, cmp.Or(r.connectLimit, connectLimit))
	stream, err := openStream(ctx, r, via)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, connectError(r, via, err)
	}
	a.enter(StageBanner, max(r.connectLimit, bannerLimit))
	a.wire = &wire{stream: stream, out: batcher{to: stream}, onText: a.hear, onVersion: func(version string) {
		a.note(func(e *DialError) { e.ServerVersion = version })
		a.enter(StageKeyExchange, keyExchangeLimit)
		if o.OnBanner != nil {
			o.OnBanner(version)
		}
	}}
	conn := &Conn{route: r, via: via, wire: a.wire, done: make(chan struct{})}
	auth := d.newAuthenticator(ctx, r, a, o.Attempt)
	expected := r.trust.expect(o.Pinned)
	config := &ssh.ClientConfig{
		Config:            algorithms(o.NISTOnly, r.legacy),
		User:              r.User,
		ClientVersion:     "SSH-2.0-muster",
		HostKeyAlgorithms: expected.algorithms(o.NISTOnly, r.legacy),
		HostKeyCallback:   func(_ string, _ net.Addr, key ssh.PublicKey) error { return a.checkHostKey(conn, expected, key) },
		BannerCallback:    func(text string) error { a.hear(text); return nil },
		AuthCallback:      auth.next,
	}

	// The library knows no deadlines: closing the stream is what ends it.
	disarm := context.AfterFunc(ctx, func() { _ = a.wire.Close() })
	sshConn, channels, requests, err := ssh.NewClientConn(a.wire, r.address(), config)
	if !disarm() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = a.wire.Close()
		return nil, a.failure(r, via, auth, err)
	}
	auth.succeeded()
	conn.start(ssh.NewClient(sshConn, channels, requests))
	return conn, nil
}

// attempt follows one dial through its stages. The library calls in from several goroutines.
type attempt struct {
	abort context.CancelCauseFunc
	wire  *wire

	mu       sync.Mutex
	progress DialError
	limit    time.Duration
	deadline *time.Timer
}

const maxSaid = 4 << 10

func (a *attempt) note(change func(*DialError)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.progress)
}

func (a *attempt) hear(text string) {
	if text = printable(text); text != "" {
		a.note(func(e *DialError) {
			said := strings.TrimSpace(e.Said + "\n" + text)
			e.Said = strings.ToValidUTF8(said[max(0, len(said)-maxSaid):], "")
		})
	}
}

func (a *attempt) enter(stage Stage, limit time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.deadline != nil {
		a.deadline.Stop()
	}
	a.progress.Stage, a.limit = stage, limit
	a.deadline = time.AfterFunc(limit, func() {
		if stage == StageConnect {
			a.abort(fmt.Errorf("no answer in %s", limit))
		} else {
			a.abort(fmt.Errorf("no answer in %s %s", limit, during(stage)))
		}
	})
}

// pause stops the clock, as while the user is asked something.
func (a *attempt) pause() (resume func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	deadline, limit := a.deadline, a.limit
	deadline.Stop()
	return func() { deadline.Reset(limit) }
}

func (a *attempt) checkHostKey(conn *Conn, expected expectation, shown ssh.PublicKey) error {
	if conn.hostKey != nil { // a later key exchange on the same connection
		if !sameKey(conn.hostKey, plainKey(shown)) {
			return errors.New("the host key changed in mid-connection")
		}
		return nil
	}
	known, err := expected.check(shown)
	a.note(func(e *DialError) {
		e.Stage, e.HostKey, e.Final = StageHostKey, plainKey(shown), err != nil && len(expected.pinned) == 0
	})
	if err == nil {
		conn.hostKey, conn.known = plainKey(shown), known
		a.enter(StageLogin, loginLimit)
	}
	return err
}

func (a *attempt) failure(r *Route, via *Conn, auth *authenticator, err error) *DialError {
	if strings.HasPrefix(err.Error(), "ssh: handshake failed") {
		err = errors.Unwrap(err)
	}
	var farewell string
	if _, rest, ok := strings.Cut(err.Error(), "ssh: disconnect, reason "); ok {
		_, quoted, _ := strings.Cut(rest, ": ")
		farewell, _ = strconv.Unquote(quoted)
		a.hear(farewell)
	}
	proxy, _ := a.wire.stream.(*proxyProcess)
	if proxy != nil {
		a.hear(proxy.stderr.String())
	}
	var e DialError
	a.note(func(progress *DialError) { e = *progress })
	if via != nil && via.Err() != nil && e.Stage != StageHostKey {
		return jumpError(r.via, via.Err())
	}
	// A proxy command or tunnel starts whether or not the target is there.
	e.Reached = e.Stage > StageBanner || (proxy == nil && r.login.Tunnel == nil) || a.wire.received.Load() > 0
	if e.Stage == StageLogin {
		err, e.Final = auth.explain(err)
		e.MoreKeys = errors.Is(err, ErrRefused) && auth.hasMoreKeys()
	}
	if !e.Reached {
		e.Stage = StageConnect
		if proxy != nil {
			err = proxy.explain(err)
		}
	}
	if farewell != "" && !errors.Is(err, ErrRefused) {
		err = io.EOF
	}
	_, final := errors.AsType[finalError](err)
	e.Final, e.Err = e.Final || final, explainHandshake(max(e.Stage, StageBanner), e.Said, err)
	return &e
}

func openStream(ctx context.Context, r *Route, via *Conn) (io.ReadWriteCloser, error) {
	switch {
	case r.login.Tunnel != nil:
		return openTunnel(ctx, r)
	case r.proxyCommand != "":
		return startProxy(r.proxyCommand)
	case via != nil:
		channel, err := via.client.DialContext(ctx, "tcp", r.address())
		if err != nil {
			return nil, err
		}
		return newRelay(channel, func() {}), nil
	}
	return openSocket(ctx, r)
}

func openSocket(ctx context.Context, r *Route) (io.ReadWriteCloser, error) {
	dialer := net.Dialer{KeepAlive: -1} // Conn has its own, which also sees through proxies
	if ip := net.ParseIP(r.bindAddress); ip != nil {
		dialer.LocalAddr = &net.TCPAddr{IP: ip}
	}
	// A socket that knew ctx's deadline could time out just before ctx ends, and the host be blamed.
	undated, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, end)()
	conn, err := dialer.DialContext(undated, r.network, r.address())
	if err != nil {
		return nil, err
	}
	return acknowledgeAtOnce(conn), nil
}

// openTunnel gives the tunnel a context that lasts as long as its stream, not just as the dial.
func openTunnel(ctx context.Context, r *Route) (io.ReadWriteCloser, error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	stream, err := r.login.Tunnel(life, r.Port)
	if err != nil {
		end()
		return nil, err
	}
	return newRelay(stream, end), nil
}
