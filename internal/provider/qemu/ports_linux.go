package qemu

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// holdPort binds a port for the rest of this process's life, without listening. QEMU can still
// listen on it, but between QEMU's runs Linux gives it to nobody who asks for any free port.
func holdPort(port int) bool {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	if unix.Bind(socket, &unix.SockaddrInet4{Addr: netip.MustParseAddr(loopback).As4(), Port: port}) != nil {
		_ = unix.Close(socket)
		return false
	}
	return true
}
