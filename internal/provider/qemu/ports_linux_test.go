package qemu

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPortIsNotFreeBetweenResets(t *testing.T) {
	t.Parallel()
	p, s := newStack(t, writeFile(t, resettingDisk()))
	machine := s.Launch()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	defer unix.Close(socket)
	boots := func() int {
		console, _ := p.Console(t.Context(), machine)
		return strings.Count(console, "Up")
	}
	last := boots() + 3
	s.Await(func() string {
		for range 20000 {
			if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: machine.Ports[22]}); !errors.Is(err, unix.EADDRINUSE) {
				t.Fatalf("binding the machine's port gave %v", err)
			}
		}
		if boots() < last {
			return "the machine has not reset three times"
		}
		return ""
	})
}
