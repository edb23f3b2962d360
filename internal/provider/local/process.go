package local

import "os"

// process names a process for good: its pid alone may since have gone to another.
type process struct {
	PID     int    `json:"pid,omitempty"`
	Started string `json:"started,omitempty"`
}

func identify(pid int) process { return process{pid, startTime(pid)} }

func (p process) alive() bool {
	return p.PID > 0 && p.Started != "" && startTime(p.PID) == p.Started
}

func (p process) signal(signal os.Signal) {
	if p.PID <= 0 {
		return
	}
	// The handle comes before the check: where the system has real handles, it cannot then change hands.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return
	}
	if p.alive() {
		_ = handle.Signal(signal)
	}
	_ = handle.Release()
}
