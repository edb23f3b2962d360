//go:build !linux

package qemu

// holdPort does nothing where a bound port would shut QEMU out too.
func holdPort(int) bool { return false }
