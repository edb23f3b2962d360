package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/event"
	"github.com/muster/muster/internal/provider"
	"github.com/muster/muster/internal/resume"
	"github.com/muster/muster/internal/step"
)

// scope resolves the references in a host's settings and steps.
func (h *host) scope(reference string) (string, error) {
	root, name, _ := strings.Cut(reference, ".")
	switch {
	case root == "secrets":
		if value, ok := h.r.secrets[name]; ok {
			return value, nil
		}
	case root == "groups":
		name, property, _ := strings.Cut(name, ".")
		if g := h.r.group(name); g != nil {
			return h.r.addressesOf(g).get(property)
		}
	case reference == "host.id":
		return cmp.Or(h.r.Journal.Host(h.key).Machine.Resource.ID, h.existing.Name), nil
	case reference == "host.address":
		return h.address(false), nil
	case reference == "host.port" && h.remote != nil:
		return strconv.Itoa(h.remote.Route().Port), nil
	case reference == "host.user" && h.remote != nil:
		return h.remote.Route().User, nil
	case root == "host":
		return provider.Machine{Name: h.name, Index: h.index}.Scope(h.group.Name)(reference)
	}
	return "", fmt.Errorf("%s is not known here", reference)
}

// address is where this computer reaches the host, or where other hosts do.
func (h *host) address(private bool) string {
	if h.launched == nil {
		return h.resolved
	}
	machine := h.r.Journal.Host(h.key).Machine.Resource
	if private {
		return cmp.Or(machine.PrivateAddress, machine.Address)
	}
	return cmp.Or(machine.Address, machine.PrivateAddress)
}

type addresses struct {
	first, all string
	err        error
}

func (a addresses) get(property string) (string, error) {
	if property == "address" {
		return a.first, a.err
	}
	return a.all, a.err
}

// addressesOf waits until each of a group's machines runs or has failed to.
func (r *Run) addressesOf(g *group) addresses {
	g.addressesOnce.Do(func() {
		var known []string
		for _, h := range g.hosts {
			if h.launched != nil && h.selected {
				<-h.launched
			}
			if address := h.address(true); address != "" && h.launchErr == nil {
				known = append(known, address)
			}
		}
		if len(known) == 0 {
			g.addresses.err = fmt.Errorf("no host of the group %s has an address", g.Name)
			return
		}
		if missing := len(g.hosts) - len(known); missing > 0 {
			r.Events.Emit(event.Event{Kind: event.Warning, Group: g.Name,
				Message: fmt.Sprintf("groups.%s.addresses lacks %d host(s) that do not run", g.Name, missing),
				Hint:    "once they do, the next `muster up` runs the steps that use it again"})
		}
		g.addresses = addresses{first: known[0], all: strings.Join(known, " ")}
	})
	return g.addresses
}

// sharedDigest spares a group's hosts from each reading the same scripts and files.
type sharedDigest struct {
	once sync.Once
	// digest is "" if it differs from host to host.
	digest string
}

// hashFiles reads what the group uploads while its hosts boot or log in.
func (g *group) hashFiles() {
	for i, s := range g.Steps {
		if len(g.selected) > 0 && s.File != nil && s.File.From != "" && len(s.File.To.References())+len(s.Env) == 0 {
			// Each host meets any error again.
			_, _ = g.selected[0].digest(i)
		}
	}
}

func (h *host) digest(index int) (digest string, err error) {
	s, shared := h.group.Steps[index], &h.group.digests[index]
	shared.once.Do(func() {
		personal := false
		digest, err = step.Digest(s, config.Scope(func(reference string) (string, error) {
			personal = personal || strings.HasPrefix(reference, "host.")
			return h.scope(reference)
		}))
		if !personal && err == nil {
			shared.digest = digest
		}
	})
	if digest = cmp.Or(digest, shared.digest); digest != "" || err != nil {
		return digest, err
	}
	return step.Digest(s, h.scope)
}

// plan decides what to do about each step.
func (h *host) plan(ctx context.Context) ([]resume.Step, []resume.Action, error) {
	steps := make([]resume.Step, len(h.group.Steps))
	for i, s := range h.group.Steps {
		digest, err := h.digest(i)
		if err != nil {
			return nil, nil, cmp.Or(context.Cause(ctx), h.stepError(h.group.titles[i], err))
		}
		steps[i] = resume.Step{Digest: digest, Always: s.Always}
	}
	actions, err := resume.Plan(steps, h.r.Journal.Steps(h.key), h.group.from)
	if unknown, ok := errors.AsType[*resume.UnknownError](err); ok {
		err = h.unknownHint(h.stepError(unknown.Step.Title, err), unknown.Step.Index)
	}
	return steps, actions, err
}
