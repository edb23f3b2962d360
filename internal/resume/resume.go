// Package resume decides which of a host's steps to run, from what the journal says of them.
package resume

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/state"
)

// Step is a step as the file has it now.
type Step struct {
	Digest string
	Always bool
}

// Verb is what to do about a step.
type Verb int

// The values of Verb.
const (
	// Skip leaves a step that is done.
	Skip Verb = iota
	// Run runs it, after which no later step counts as done.
	Run
	// Repeat runs it, and leaves the later ones as they stand.
	Repeat
	// Attach takes up the job that an earlier muster left.
	Attach
	// Waive counts it as done, because the user said to start after it.
	Waive
)

// Action is a Verb and the index of its step.
type Action struct {
	Verb  Verb
	Index int
	// Early marks an Attach that is out of its turn, so that nothing runs beside the job.
	Early bool
	// Superseded marks an Early one whose step is going to run again, however the job ends.
	Superseded bool
}

// NoFrom is the value of from when the user named no step.
const NoFrom = -1

// UnknownError is a step that may have run, and that the user has not asked to run again.
type UnknownError struct{ Step state.Step }

func (e *UnknownError) Error() string {
	if e.Step.Outcome == state.Started {
		return fmt.Sprintf("an earlier run was cut short in it, and it has changed since, so %v", fault.ErrOutcomeUnknown)
	}
	return "in an earlier run: " + e.Step.Error
}

func (e *UnknownError) Unwrap() error { return fault.ErrOutcomeUnknown }

// UnderWay reports whether a step may have a job on its host.
func UnderWay(record state.Step) bool {
	return record.Outcome == state.Started && record.Checkpoint != nil
}

// Plan returns what to do, in order. from is the index of the step to start again from, or NoFrom.
// Its error is an *UnknownError.
func Plan(steps []Step, records []state.Step, from int) ([]Action, error) {
	recorded := make([]state.Step, len(steps))
	doubtful, running := map[int]bool{}, -1
	for _, record := range records {
		inPlace := record.Index < len(steps)
		same := inPlace && steps[record.Index].Digest == record.Digest
		moved := slices.ContainsFunc(steps, func(s Step) bool { return s.Digest == record.Digest })
		if inPlace {
			recorded[record.Index] = record
		}
		switch {
		case UnderWay(record) && same:
			running = record.Index
		case !UnderWay(record) && record.Outcome != state.Unknown, !inPlace && !moved:
		case from == NoFrom || from > record.Index+1:
			return nil, &UnknownError{record}
		default:
			doubtful[record.Index] = true
		}
	}

	var actions []Action
	changed, firstToRun := false, len(steps)
	for i, step := range steps {
		record, verb := recorded[i], Repeat
		switch {
		case i == from-1 && (doubtful[i] || record.Outcome == state.Failed):
			verb = Waive
		case changed || i == from || record.Digest != step.Digest:
			verb, changed = Run, true
		case i == running:
			verb = Attach
		case record.Outcome == state.Done && !step.Always:
			verb = Skip
		}
		if verb == Run || verb == Repeat {
			firstToRun = min(firstToRun, i)
		}
		actions = append(actions, Action{Verb: verb, Index: i})
	}
	if running < firstToRun {
		return actions, nil
	}
	early := Action{Verb: Attach, Index: running, Early: true, Superseded: actions[running].Verb == Run}
	if !early.Superseded {
		actions = slices.Delete(actions, running, running+1)
	}
	return append([]Action{early}, actions...), nil
}
