package rollout

import (
	"context"
	"errors"
	"slices"

	"github.com/muster/muster/internal/event"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/internal/resume"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/step"
)

func (h *host) runSteps(ctx, groupCtx context.Context, cancel context.CancelCauseFunc) error {
	steps, actions, err := h.plan(ctx)
	if err != nil {
		return err
	}
	for _, action := range actions {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !action.Early {
			h.passMeetings(action.Index)
		}
		record := state.Step{
			Host: h.key, Index: action.Index, Title: h.group.titles[action.Index], Digest: steps[action.Index].Digest,
			Alone: action.Verb == resume.Repeat || action.Verb == resume.Attach,
		}
		switch action.Verb {
		case resume.Skip:
			h.events.Emit(event.Event{Kind: event.StepSkipped, Step: record.Title, Message: "done before"})
		case resume.Waive:
			record.Outcome = state.Done
			h.events.Emit(event.Event{Kind: event.StepSkipped, Step: record.Title, Message: "counted as done, because of --from"})
			err = h.r.Journal.Commit(state.Record{Step: &record})
		default:
			err = h.runStep(ctx, groupCtx, cancel, action, record)
		}
		if err != nil && (!action.Superseded || !h.mayRunAgain(err)) {
			return err
		}
		err = nil
	}
	// The steps that the file no longer has would otherwise count as done, should they return.
	if records := h.r.Journal.Steps(h.key); len(steps) > 0 && len(records) > len(steps) {
		last := records[len(steps)-1]
		last.Alone = false
		h.r.Journal.Note(state.Record{Step: &last})
	}
	return nil
}

// mayRunAgain reports whether the job of an earlier run is over, and its step free to start anew.
func (h *host) mayRunAgain(err error) bool {
	_, failed := errors.AsType[*fault.StepError](err)
	return failed && !errors.Is(err, step.ErrUnsettled) && (h.group.from != resume.NoFrom || !errors.Is(err, fault.ErrOutcomeUnknown))
}

func (h *host) runStep(ctx, groupCtx context.Context, cancel context.CancelCauseFunc, action resume.Action, record state.Step) error {
	if err := h.takeSlot(ctx); err != nil {
		return err
	}
	a, err := h.begin(ctx, cancel, action, record)
	if err != nil {
		return err
	}
	switch m := h.batch.meetings[action.Index]; {
	case m == nil:
		a.announce()
		a.err = step.Run(ctx, h.r.env, a.step(), a.target)
	case action.Early:
		runTogether(ctx, []*attempt{a})
	default:
		h.releaseSlot()
		h.met = action.Index + 1
		m.attend(groupCtx, a)
	}
	return a.end()
}

// Describe emits a Plan event for each step that Execute would run, and returns how many
// hosts have any. The journal must be a scratch copy.
func (r *Run) Describe(ctx context.Context, plan *fleet.Plan) (busy int) {
	for _, change := range plan.Changes {
		if change.New {
			r.Journal.Note(state.Record{Forget: change.Host})
		}
	}
	for _, h := range r.hosts {
		if h.launched != nil {
			h.reported(nil)
		}
	}
	for _, g := range r.groups {
		for _, h := range g.selected {
			if h.describeSteps(ctx) {
				busy++
			}
		}
	}
	return busy
}

func (h *host) describeSteps(ctx context.Context) (busy bool) {
	say := func(title, message string) {
		busy = true
		h.events.Emit(event.Event{Kind: event.Plan, Step: title, Message: message})
	}
	_, actions, err := h.plan(ctx)
	if errors.Is(err, fault.ErrOutcomeUnknown) {
		h.events.Emit(event.Event{Kind: event.Warning, Message: "would stop: " + err.Error(), Hint: fault.Hint(err)})
		return true
	}
	if failed, ok := errors.AsType[*fault.StepError](err); ok {
		// It needs the address of a machine that is yet to be launched, so it will have changed.
		first := slices.Index(h.group.titles, failed.Step)
		steps := make([]resume.Step, len(h.group.Steps))
		for i, s := range h.group.Steps {
			steps[i] = resume.Step{Digest: "not known yet", Always: s.Always}
			if i < first {
				steps[i].Digest, _ = h.digest(i)
			}
		}
		actions, _ = resume.Plan(steps, h.r.Journal.Steps(h.key), h.group.from)
	}
	for _, action := range actions {
		switch title := h.group.titles[action.Index]; action.Verb {
		case resume.Run, resume.Repeat:
			say(title, "run "+title)
		case resume.Attach:
			say(title, "take up "+title+", which an earlier run started")
		case resume.Waive:
			say(title, "count "+title+" as done")
		}
	}
	return busy
}
