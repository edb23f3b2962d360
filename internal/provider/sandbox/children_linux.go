package sandbox

import (
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// children starts processes and collects them. Process 1 has to collect every orphan too, which
// would take the exit statuses away from os/exec.
type children struct {
	mutex   sync.Mutex
	waiting map[int]chan<- syscall.WaitStatus
}

func reapChildren() *children {
	c := &children{waiting: map[int]chan<- syscall.WaitStatus{}}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			c.reap()
		}
	}()
	return c
}

func (c *children) reap() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if err != nil || pid <= 0 {
			return
		}
		if waiter, found := c.waiting[pid]; found {
			waiter <- status
			delete(c.waiting, pid)
		}
	}
}

// command is a process to start, in a session of its own.
type command struct {
	path  string
	args  []string
	env   []string
	as    account
	stdio [3]*os.File
	// terminal makes stdio the controlling terminal.
	terminal bool
}

func (c *children) start(cmd command) (pid int, ended <-chan syscall.WaitStatus, err error) {
	attr := &syscall.ProcAttr{
		Dir: cmd.as.home, Env: append(cmd.as.environment(), cmd.env...),
		Files: []uintptr{cmd.stdio[0].Fd(), cmd.stdio[1].Fd(), cmd.stdio[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: cmd.terminal, Credential: cmd.as.credential()},
	}
	if _, err := os.Stat(attr.Dir); err != nil {
		attr.Dir = "/"
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if pid, err = syscall.ForkExec(cmd.path, cmd.args, attr); err != nil {
		return 0, nil, fmt.Errorf("%s: %w", cmd.path, err)
	}
	status := make(chan syscall.WaitStatus, 1)
	c.waiting[pid] = status
	return pid, status, nil
}

// signal reaches the process group of a child that has not been collected yet.
func (c *children) signal(pid int, signal syscall.Signal) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if _, found := c.waiting[pid]; found {
		_ = syscall.Kill(-pid, signal)
	}
}
