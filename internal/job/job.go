package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/shell"
)

// These say why a start was turned down. Each proves that this request started nothing.
var (
	// ErrHeld means that the Gate is shut.
	ErrHeld = errors.New("the host is busy")
	// ErrNoFolder means that the ticket's folder is gone.
	ErrNoFolder = errors.New("the job's folder is gone")
	// ErrOtherBoot means that the ticket is from an earlier boot, and left no trace in its folder.
	// That is no proof that the job never ran: a crash loses what was not yet on the disk.
	ErrOtherBoot = fmt.Errorf("the host rebooted, most likely before the command could start, but %w", fault.ErrOutcomeUnknown)
)

// Gate is a shell command that must succeed for a job to start. It is asked in the same round trip.
type Gate struct {
	Library *shell.Library
	Command string
}

// Forfeit is a Gate that stays shut, and takes the ticket so that no start which was delayed on an
// old connection can. A job that has started is followed as usual.
func Forfeit() Gate { return Gate{Library: library, Command: "! m_privately m_claim ''"} }

const (
	// roundBlocks bounds what one round takes of each output, so that neither starves the other.
	roundBlocks = 128
	roundBytes  = roundBlocks * 131072

	quickestLook = 25 * time.Millisecond
	slowestLook  = 400 * time.Millisecond

	// lingering is how long a process that outlives the job, such as a tee, may go on adding to its output.
	lingering = 100 * time.Millisecond
	// copierPatience bounds the wait for the output to settle while a daemon keeps writing.
	copierPatience = 2 * time.Second

	firstSilence = 30 * time.Second
)

// Job follows one job, over as many shells as it takes.
type Job struct {
	Ticket Ticket
	Gate   Gate
	// AgentSocket is the forwarded agent of the present connection, if the job is to have it.
	AgentSocket string
	// LeftDaemon is set once the job has ended and a process of its still holds its output.
	LeftDaemon bool
	// MinLook slows the looking for new output, for a large fleet.
	MinLook time.Duration

	spec        Spec
	assignments string
	out, err    shell.Sink
	state       state
	// attached is the shell that has the job's files open.
	attached *shell.Shell
	// leader is the job's first process, once it has been looked for. It leads the job's session.
	leader string
	// claimed means that the job is known to have been started.
	claimed bool
	// behind means that the last round left output waiting.
	behind     bool
	collected  bool
	outputLost bool

	began, lastOutput, exitSeen time.Time
	nextSilence                 time.Duration
}

// state is the host's account of a job.
type state struct {
	over bool
	// exit is -1 until the command has ended.
	exit   int
	bootID string
}

// New returns the Job of a ticket.
func New(ticket Ticket, spec Spec) (*Job, error) {
	assignments, err := spec.assignments()
	if err != nil {
		return nil, err
	}
	if strings.ContainsRune(spec.Dir+strings.Join(spec.Args, "")+strings.Join(spec.interpreter(), ""), 0) {
		return nil, fault.Usagef("an argument, folder or interpreter holds a NUL byte; is the script saved as UTF-16?")
	}
	return &Job{
		Ticket: ticket, spec: spec, assignments: assignments, state: state{exit: -1}, nextSilence: firstSilence,
		out: shell.Sink{To: spec.Stdout}, err: shell.Sink{To: spec.Stderr},
	}, nil
}

// Follow starts the job unless it was started, and passes on its output until it ends. After
// shell.ErrLost, call it again with another shell.
//
// It returns early, with the job still running, once stop is closed (with context.Canceled) or a
// time limit has passed. Only ctx breaks off a request.
func (j *Job) Follow(ctx context.Context, stop <-chan struct{}, sh *shell.Shell) (int, error) {
	for look := quickestLook; ; {
		before := j.out.Count + j.err.Count
		if err := j.round(ctx, sh, max(look, j.MinLook)); err != nil {
			return -1, err
		}
		look = min(look*3/2, slowestLook)
		if j.out.Count+j.err.Count > before || j.lastOutput.IsZero() {
			look, j.lastOutput, j.nextSilence = quickestLook, time.Now(), firstSilence
		}
		if j.state.exit >= 0 && j.exitSeen.IsZero() {
			look, j.exitSeen = quickestLook, time.Now()
		}
		switch {
		case j.state.over && !j.behind:
			return j.outcome(sh)
		case !j.state.over && j.state.exit >= 0 && time.Since(j.exitSeen) >= lingering:
			if err := j.drainBesideDaemon(ctx, sh); err != nil {
				return -1, err
			}
			j.LeftDaemon = !j.state.over
			return j.outcome(sh)
		case j.state.exit < 0 && !j.state.over:
			if err := j.checkLimits(ctx, stop, sh); err != nil {
				return -1, err
			}
		}
	}
}

func (j *Job) checkLimits(ctx context.Context, stop <-chan struct{}, sh *shell.Shell) error {
	silence := time.Since(j.lastOutput)
	select {
	case <-stop:
		return context.Canceled
	default:
	}
	switch spec := j.spec; {
	case spec.Timeout > 0 && time.Since(j.began) >= spec.Timeout:
		return fmt.Errorf("%w after %v", ErrTimeout, spec.Timeout)
	case spec.IdleTimeout > 0 && silence >= spec.IdleTimeout:
		return fmt.Errorf("%w for %v", ErrIdle, spec.IdleTimeout)
	case spec.OnSilence != nil && silence >= j.nextSilence:
		j.nextSilence *= 2
		processes, err := j.Processes(ctx, sh)
		if err != nil {
			return err
		}
		spec.OnSilence(silence, processes)
	}
	return nil
}

// round takes what output there is, having waited up to look for the job to end.
func (j *Job) round(ctx context.Context, sh *shell.Shell, look time.Duration) error {
	request := shell.Request{
		Libraries: []*shell.Library{library},
		Command:   "m_round " + strconv.Itoa(roundBlocks),
		Parts:     []io.Writer{&j.out, &j.err},
	}
	if look > 0 && !j.behind {
		request.Command, request.Nudge = "m_await; "+request.Command, look
	}
	if j.attached != sh {
		if err := j.prepareAttach(ctx, sh, &request); err != nil {
			return err
		}
	}
	outBefore, errBefore := j.out.Count, j.err.Count
	reply, err := sh.Call(ctx, request)
	if err != nil {
		return err
	}
	if err := j.readReply(reply); err != nil {
		return err
	}
	if !j.claimed {
		j.claimed, j.began = true, time.Now()
	}
	j.attached = sh
	j.behind = j.out.Count-outBefore >= roundBytes/2 || j.err.Count-errBefore >= roundBytes/2
	return nil
}

// prepareAttach puts before the request what it takes to start the job and to open its files.
func (j *Job) prepareAttach(ctx context.Context, sh *shell.Shell, request *shell.Request) error {
	path, assignments := j.Ticket.path(), j.assignments
	attach := shell.Join("m_attach", path, strconv.FormatInt(j.out.Count, 10), strconv.FormatInt(j.err.Count, 10))
	if !j.claimed && j.out.Count+j.err.Count == 0 {
		if j.AgentSocket != "" {
			assignments += " SSH_AUTH_SOCK=" + shell.Quote(j.Ticket.Folder+"/agent")
		}
		format, err := j.deliverScript(ctx, sh)
		if err != nil {
			return err
		}
		gate := ":"
		if j.Gate.Command != "" {
			gate, request.Libraries = j.Gate.Command, append(request.Libraries, j.Gate.Library)
		}
		run := slices.Concat([]string{path, assignments, j.spec.Dir}, j.spec.interpreter(), []string{path + ".sh"}, j.spec.Args)
		attach = shell.Join("m_start", path, j.Ticket.BootID, gate, format, shell.Join(run...))
	}
	request.Command = attach + " && { " + request.Command + "; }"
	if j.AgentSocket != "" {
		// The job keeps one path, which leads to the agent of whichever connection is following it.
		request.Command = shell.Join("ln", "-sf", j.AgentSocket, j.Ticket.Folder+"/agent") + "; " + request.Command
	}
	return nil
}

// deliverScript returns a small script as a format for m_start, and sends a large one ahead.
func (j *Job) deliverScript(ctx context.Context, sh *shell.Shell) (string, error) {
	script := j.spec.Script
	if len(script) == 0 {
		script = []byte("\n")
	}
	if len(script) <= shell.InlineLimit {
		return shell.PrintfFormat(script), nil
	}
	result, err := sh.Run(ctx, shell.Command{
		Script: fmt.Sprintf("job=%s size=%d\n%s", shell.Quote(j.Ticket.path()), len(script), shell.Compact(deliverScript)),
		Stdin:  bytes.NewReader(script), StdinSize: int64(len(script)),
	})
	if err == nil && result.Status != 0 {
		err = unwritable(j.Ticket.Folder)
	}
	return "", err
}

func (j *Job) readReply(reply string) error {
	words := strings.Fields(reply)
	switch {
	case len(words) == 4 && words[0] == "state":
		exit, err := strconv.Atoi(words[2])
		if err != nil {
			exit = -1
		}
		j.state = state{over: words[1] == "over", exit: exit, bootID: strings.TrimPrefix(words[3], "-")}
		return nil
	case reply == "held":
		return ErrHeld
	case reply == "gone":
		return ErrNoFolder
	case reply == "rebooted":
		return ErrOtherBoot
	case reply == "unwritable":
		return unwritable(j.Ticket.Folder)
	}
	return fmt.Errorf("the host's shell answered %q, so for the command %w", reply, fault.ErrOutcomeUnknown)
}

// drainBesideDaemon takes the rest of the output of a job that left a process holding its pipes:
// all that was written by now, and not what keeps coming.
func (j *Job) drainBesideDaemon(ctx context.Context, sh *shell.Shell) error {
	var out, errs int64
	for reply := "busy"; reply == "busy"; {
		command := "m_sizes"
		if time.Since(j.exitSeen) > copierPatience {
			command += " now"
		}
		var err error
		if reply, err = sh.Call(ctx, shell.Request{Command: command}); err != nil {
			return err
		}
		var verdict string
		_, _ = fmt.Sscan(reply, &verdict, &out, &errs)
		j.outputLost = verdict == "full"
	}
	for {
		if err := j.round(ctx, sh, 0); err != nil || !j.behind || j.out.Count >= out && j.err.Count >= errs {
			return err
		}
	}
}

func (j *Job) outcome(sh *shell.Shell) (int, error) {
	j.collected = true
	exit := j.state.exit
	switch {
	// On its way down, a host ends the job by a signal. That status is not the job's own.
	case j.state.bootID != sh.BootID && (exit < 0 || exit > 128):
		return -1, ErrRebooted
	case j.outputLost:
		return exit, fault.WithHint(fmt.Errorf("the host's disk is full, so some of the output was lost (in %s)", j.Ticket.Folder),
			"free some space on the host, or have the command print less")
	case exit < 0:
		return -1, ErrVanished
	}
	if err := errors.Join(j.out.Err, j.err.Err); err != nil {
		return exit, fmt.Errorf("the command ended with status %d, but its output could not be written: %w", exit, err)
	}
	return exit, nil
}

// Started reports whether the host has said that the job was started.
func (j *Job) Started() bool { return j.claimed }

// Collected reports whether Follow has returned the job's own outcome.
func (j *Job) Collected() bool { return j.collected }

// NeedsRelease is false for a job that is over and has left neither output nor a process on the host.
func (j *Job) NeedsRelease() bool {
	return !j.collected || !j.state.over || j.state.exit < 0 || j.LeftDaemon || j.out.Count+j.err.Count > 0
}
