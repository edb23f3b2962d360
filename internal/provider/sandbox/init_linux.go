package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"
)

// console writes a line to what Provider.Console reads.
func console(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s\n", time.Now().UTC().Format(time.RFC3339), fmt.Sprintf(format, args...))
}

// system is process 1 of a sandbox.
type system struct {
	children *children
	server   *server
	// userDataDone is closed when the user data is not running.
	userDataDone <-chan struct{}
}

func runInit([]string) int {
	if os.Getpid() != 1 {
		return 2
	}
	// A signal that is caught, unlike one that is ignored, is back to its default in the children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE)
	power := make(chan os.Signal, 1)
	signal.Notify(power, signalReboot, signalPowerOff, syscall.SIGUSR1)
	syscall.Umask(0o022)

	var said report
	system, err := bootSystem()
	if err != nil {
		said = report{Error: err.Error(), Refused: errors.As(err, &refusal{})}
	}
	reporter := os.NewFile(reportFD, "report")
	if errors.Join(err, json.NewEncoder(reporter).Encode(said), reporter.Close()) != nil {
		return 1
	}
	go system.server.serve()

	if <-power == signalReboot {
		console("rebooting")
		system.shutDown()
		return exitReboot
	}
	console("powering off")
	system.shutDown()
	return 0
}

func bootSystem() (*system, error) {
	syscall.CloseOnExec(reportFD)
	socket := os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return nil, err
	}
	var b boot
	if err := json.NewDecoder(os.Stdin).Decode(&b); err != nil {
		return nil, err
	}
	if err := enterRoot(b); err != nil {
		return nil, err
	}
	if err := personalize(b); err != nil {
		return nil, err
	}
	s := &system{children: reapChildren()}
	if s.server, err = newServer(listener, b.HostKeys, s.children); err != nil {
		return nil, err
	}
	console("%s has booted; SSH is on %s", b.Hostname, listener.Addr())
	s.userDataDone, err = startUserData(b, s.children)
	return s, err
}

// personalize does what cloud-init and systemd do for a real machine.
func personalize(b boot) error {
	if err := syscall.Sethostname([]byte(b.Hostname)); err != nil {
		return fmt.Errorf("setting the host name: %w", err)
	}
	if id, _ := os.ReadFile("/etc/machine-id"); len(id) < 32 {
		_ = os.Remove("/etc/machine-id")
		if err := os.WriteFile("/etc/machine-id", []byte(strings.ReplaceAll(uuid.NewString(), "-", "")+"\n"), 0o444); err != nil {
			return err
		}
	}
	if !b.First {
		return nil
	}
	if err := os.MkdirAll("/root/.ssh", 0o700); err != nil {
		return err
	}
	const file = "/root/.ssh/authorized_keys"
	keys, _ := os.ReadFile(file)
	if len(keys) > 0 && keys[len(keys)-1] != '\n' {
		keys = append(keys, '\n')
	}
	for _, key := range b.AuthorizedKeys {
		keys = append(keys, strings.TrimSpace(key)+"\n"...)
	}
	return os.WriteFile(file, keys, 0o600)
}

// shutDown gives processes the chance to end by themselves. The kernel kills the rest with process 1.
func (s *system) shutDown() {
	s.server.stopAccepting()
	// As on a real machine, the command that asked for this gets to return, and so does user data
	// whose last command it was.
	time.Sleep(100 * time.Millisecond)
	select {
	case <-s.userDataDone:
	case <-time.After(time.Second):
	}
	s.server.disconnect()
	deadline := time.Now().Add(3 * time.Second)
	for err := syscall.Kill(-1, syscall.SIGTERM); err == nil && time.Now().Before(deadline); err = syscall.Kill(-1, 0) {
		time.Sleep(10 * time.Millisecond)
	}
}
