package gce

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/provider"
)

// Identity-Aware Proxy's relay protocol. Each websocket message starts with a 16-bit tag. Data has
// a 32-bit length before it, and an acknowledgement is the 64-bit count of all bytes received.
const (
	relayProtocol = "relay.tunnel.cloudproxy.app"
	tagConnected  = 1
	tagData       = 4
	tagAck        = 7
	maxFrame      = 16 << 10
	openLimit     = 30 * time.Second
)

// Tunnel implements provider.Tunneler, through Identity-Aware Proxy. A tunnel that breaks is not
// resumed: SSH reconnects through a new one.
func (p *Provider) Tunnel(ctx context.Context, machine provider.Resource, port int) (io.ReadWriteCloser, error) {
	at, err := parseZonal(machine.ID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, openLimit)
	defer cancel()
	token, err := p.credentials.Token(ctx)
	if err != nil {
		return nil, explain("IAP tunnel", err)
	}
	relay := strings.TrimSuffix(cmp.Or(os.Getenv("MUSTER_IAP_ENDPOINT"), "wss://tunnel.cloudproxy.app"), "/")
	target := url.Values{
		"project": {at.project}, "zone": {at.zone}, "instance": {at.name}, "interface": {"nic0"},
		"port": {strconv.Itoa(port)}, "newWebsocket": {"True"},
	}
	socket, _, err := websocket.Dial(ctx, relay+"/v4/connect?"+target.Encode(), &websocket.DialOptions{
		Subprotocols: []string{relayProtocol},
		HTTPHeader:   http.Header{"Authorization": {"Bearer " + token.Value}, "Origin": {"bot:iap-tunneler"}, "User-Agent": {"muster"}},
	})
	if err != nil {
		return nil, fmt.Errorf("IAP tunnel: %w", err)
	}
	socket.SetReadLimit(1 << 20)
	// The relay accepts the websocket first, and only then tries the machine.
	_, greeting, err := socket.Read(ctx)
	if err == nil && (len(greeting) < 2 || binary.BigEndian.Uint16(greeting) != tagConnected) {
		err = errors.New("the relay did not confirm the connection")
	}
	if err != nil {
		_ = socket.CloseNow()
		return nil, relayError(err)
	}
	t := &tunnel{socket: socket, ackDue: make(chan struct{}, 1)}
	t.life, t.end = context.WithCancel(context.WithoutCancel(ctx))
	go t.acknowledge()
	return t, nil
}

func relayError(err error) error {
	closed, ok := errors.AsType[websocket.CloseError](err)
	if !ok {
		return fmt.Errorf("IAP tunnel: %w", err)
	}
	err = fmt.Errorf("IAP tunnel: %d: %s", int(closed.Code), closed.Reason)
	switch closed.Code {
	case 4003:
		return fault.WithHint(provider.Classify(provider.Transient, err), "if sshd is up, allow its port from 35.235.240.0/20 in the network's firewall")
	case 4047: // a new instance is not known to IAP at once
		return provider.Classify(provider.Transient, err)
	case 4033:
		return fault.WithHint(provider.Classify(provider.Permanent, err), "grant roles/iap.tunnelResourceAccessor")
	}
	return err
}

type tunnel struct {
	socket *websocket.Conn
	life   context.Context
	end    context.CancelFunc

	unread   []byte
	received atomic.Uint64
	ackDue   chan struct{}
}

func (t *tunnel) Read(p []byte) (int, error) {
	for len(t.unread) == 0 {
		_, message, err := t.socket.Read(t.life)
		if websocket.CloseStatus(err) == websocket.StatusNormalClosure {
			return 0, io.EOF
		} else if err != nil {
			return 0, relayError(err)
		}
		if len(message) < 2 || binary.BigEndian.Uint16(message) != tagData {
			continue
		}
		if len(message) < 6 || uint64(binary.BigEndian.Uint32(message[2:])) > uint64(len(message)-6) {
			return 0, errors.New("IAP tunnel: the relay sent a frame that is cut short")
		}
		t.unread = message[6:][:binary.BigEndian.Uint32(message[2:])]
		t.received.Add(uint64(len(t.unread)))
		select {
		case t.ackDue <- struct{}{}:
		default:
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

// acknowledge runs apart from Read, which must not wait behind a Write that is held up.
func (t *tunnel) acknowledge() {
	for told := uint64(0); ; {
		select {
		case <-t.life.Done():
			return
		case <-t.ackDue:
		}
		if received := t.received.Load(); received-told >= 2*maxFrame {
			told = received
			if t.socket.Write(t.life, websocket.MessageBinary, binary.BigEndian.AppendUint64([]byte{0, tagAck}, told)) != nil {
				return
			}
		}
	}
}

func (t *tunnel) Write(p []byte) (written int, err error) {
	for data := range slices.Chunk(p, maxFrame) {
		frame := append(binary.BigEndian.AppendUint32([]byte{0, tagData}, uint32(len(data))), data...)
		if err := t.socket.Write(t.life, websocket.MessageBinary, frame); err != nil {
			return written, relayError(err)
		}
		written += len(data)
	}
	return written, nil
}

func (t *tunnel) Close() error {
	t.end()
	_ = t.socket.CloseNow() // it fails only if the socket is closed already
	return nil
}
