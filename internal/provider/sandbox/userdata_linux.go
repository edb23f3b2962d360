package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Readiness waits on the first two of these, and quotes the third.
const (
	userDataStarted = "/run/muster/user-data.started"
	userDataStatus  = "/run/muster/user-data.status"
	userDataLog     = "/var/log/muster-user-data.log"
	userDataScript  = "/run/muster/user-data"
	// userDataOutcome keeps the status for later boots, so that a reboot does not hide a failure.
	userDataOutcome = "/var/lib/muster/user-data.status"
)

// startUserData runs the script at the first boot, and at later ones says again how that went.
func startUserData(b boot, children *children) (done <-chan struct{}, err error) {
	finished := make(chan struct{})
	if len(bytes.TrimSpace(b.UserData)) == 0 {
		close(finished)
		return finished, nil
	}
	err = errors.Join(os.MkdirAll(filepath.Dir(userDataOutcome), 0o755), os.MkdirAll(filepath.Dir(userDataLog), 0o755),
		os.WriteFile(userDataStarted, nil, 0o644))
	if err != nil {
		return nil, err
	}
	if !b.First {
		close(finished)
		return finished, recallUserData()
	}
	log, err := os.OpenFile(userDataLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err := errors.Join(err, os.WriteFile(userDataScript, b.UserData, 0o700), os.WriteFile(userDataOutcome, nil, 0o644)); err != nil {
		return nil, err
	}
	go func() {
		defer close(finished)
		defer log.Close()
		status, err := runUserData(b.UserData, log, children)
		if err != nil {
			fmt.Fprintln(log, "cannot run the user data:", err)
		}
		console("the user data ended with status %d", status)
		text := []byte(strconv.Itoa(status) + "\n")
		if err := errors.Join(os.WriteFile(userDataOutcome, text, 0o644), publishStatus(text)); err != nil {
			console("%v", err)
		}
	}()
	return finished, nil
}

func runUserData(script []byte, log *os.File, children *children) (status int, err error) {
	const cannotRun = 127
	null, err := os.Open(os.DevNull)
	if err != nil {
		return cannotRun, err
	}
	defer null.Close()
	root, err := lookUpAccount("root")
	if err != nil {
		return cannotRun, err
	}
	args := []string{"/bin/sh", userDataScript}
	first, _, _ := strings.Cut(string(script), "\n")
	if strings.HasPrefix(first, "#!") {
		args = args[1:]
	}
	_, ended, err := children.start(command{path: args[0], args: args, as: root, stdio: [3]*os.File{null, log, log}})
	if err != nil {
		return cannotRun, fmt.Errorf("%s: %w", first, errors.Unwrap(err))
	}
	end := <-ended
	if end.Signaled() {
		return 128 + int(end.Signal()), nil
	}
	return end.ExitStatus(), nil
}

func recallUserData() error {
	status, err := os.ReadFile(userDataOutcome)
	switch {
	case err != nil:
		// It was written before the script started, so a step has tidied it away since.
		status = []byte("0\n")
	case len(status) == 0:
		status = []byte(strconv.Itoa(128+int(syscall.SIGTERM)) + "\n")
		if log, err := os.OpenFile(userDataLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
			fmt.Fprintln(log, "the sandbox shut down before the user data had ended")
			log.Close()
		}
	}
	return publishStatus(status)
}

func publishStatus(status []byte) error {
	if err := os.WriteFile(userDataStatus+".new", status, 0o644); err != nil {
		return err
	}
	return os.Rename(userDataStatus+".new", userDataStatus)
}
