package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/bake"
	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/event"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/internal/guest"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/remote"
	"github.com/muster/muster/internal/rollout"
	"github.com/muster/muster/internal/site"
	"github.com/muster/muster/internal/source"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/step"
)

// BakeOptions are described in the root package.
type BakeOptions struct {
	Events     event.Handler
	Prompt     func(question string) (string, error)
	Force      bool
	KeepFailed bool
	Only       []string
	Manifest   string
	Parallel   int
	Program    string
}

// Image is a finished image. Its JSON is the manifest's format.
type Image struct {
	Group    string    `json:"group"`
	Provider string    `json:"provider"`
	Region   string    `json:"region,omitempty"`
	Name     string    `json:"name"`
	ID       string    `json:"id"`
	Created  time.Time `json:"created"`
}

// oven is one group's way from the end of its steps to its image.
type oven struct {
	bake.Baker
	group *config.Group
	// resumed means that an earlier run has sealed the machine.
	resumed    bool
	publicKeys []string
	image      *Image
}

// Connected implements rollout.Finale.
func (o *oven) Connected(ctx context.Context, host *remote.Host) (err error) {
	const title = "seal"
	began := time.Now()
	if !o.Spec.Seal {
		err = guest.Sync(ctx, host)
	} else {
		o.Events.Emit(event.Event{Kind: event.StepStarted, Step: title})
		err = guest.Seal(ctx, host, guest.SealOptions{PublicKeys: o.publicKeys, Provider: o.group.Provider()})
		finished := event.Event{Kind: event.StepFinished, Step: title, Elapsed: time.Since(began)}
		if err != nil {
			finished.Error = err.Error()
		}
		o.Events.Emit(finished)
	}
	if err != nil {
		return &fault.StepError{Host: fleet.Name(o.Group, 1), Step: title, Err: err}
	}
	// A new login could undo the seal.
	host.Disconnect()
	return o.Begin()
}

// After implements rollout.Finale.
func (o *oven) After(ctx context.Context) error {
	image, err := o.Finish(ctx, o.Journal.Host(fleet.Name(o.Group, 1)).Machine.Resource)
	if err != nil {
		return err
	}
	o.image = &Image{Group: o.Group, Provider: o.group.Provider(), Name: o.Spec.Name, ID: image.ID, Created: time.Now().UTC().Truncate(time.Second)}
	if !site.Local(o.image.Provider) {
		o.image.Region = o.Site.Identity.Region
	}
	return nil
}

// Bake makes the images of a file. everyGroup also runs the groups that no image needs.
func (e Engine) Bake(ctx context.Context, file *config.File, everyGroup bool, o BakeOptions) ([]Image, error) {
	options := UpOptions{Events: o.Events, Prompt: o.Prompt, KeepFailed: o.KeepFailed, Parallel: o.Parallel, Program: o.Program}
	groups, err := withOverrides(file.Groups, options)
	if err != nil {
		return nil, err
	}
	targets, err := bakeTargets(groups, everyGroup, o.Only)
	if err != nil {
		return nil, err
	}
	ovens, err := newOvens(file, targets, o.Force)
	if err != nil {
		return nil, err
	}
	manifest := cmp.Or(o.Manifest, filepath.Join(filepath.Dir(file.Path), "muster-manifest.json"))
	if info, err := os.Stat(filepath.Dir(manifest)); err != nil || !info.IsDir() {
		return nil, fault.Usagef("the manifest cannot be written: there is no folder %s", filepath.Dir(manifest))
	}
	p := e.newPass(file, options)
	home, err := e.fileHome(ctx, file)
	if err == nil && !p.resumeBake(ctx, home, ovens) {
		err = p.beginTemporary(ctx, home, state.PurposeBake)
	}
	if err != nil {
		return nil, err
	}
	if err := p.openOvens(ctx, groups, targets, ovens); err != nil {
		if slices.ContainsFunc(ovens, func(o *oven) bool { return o.resumed }) {
			// A mistake in this run must not cost the earlier one its image.
			p.keep = true
		}
		return nil, p.close(ctx, err)
	}
	p.warnOfOrphans(ctx)
	err = p.converge(ctx, func(ctx context.Context) error { return finishResumed(ctx, ovens) })

	var images []Image
	for _, o := range ovens {
		if o.image != nil {
			images = append(images, *o.image)
		}
	}
	if len(images) > 0 {
		err = errors.Join(err, writeManifest(manifest, file.Name, images))
	}
	return images, p.close(ctx, err)
}

func bakeTargets(groups []*config.Group, everyGroup bool, only []string) ([]*config.Group, error) {
	targets := slices.DeleteFunc(slices.Clone(groups), func(g *config.Group) bool { return g.Image == nil && !everyGroup })
	if len(targets) == 0 {
		return nil, fault.WithHint(fault.Usagef("no group has an image to bake"), "give a group of launched machines `image: {name: NAME}`")
	}
	var names []string
	for _, g := range targets {
		names = append(names, g.Name)
	}
	for _, name := range only {
		if !slices.Contains(names, name) {
			return nil, fault.Usagef("there is no group %q with an image%s", name, source.Suggest(name, names))
		}
	}
	return slices.DeleteFunc(targets, func(g *config.Group) bool { return len(only) > 0 && !slices.Contains(only, g.Name) }), nil
}

func newOvens(file *config.File, targets []*config.Group, force bool) ([]*oven, error) {
	var ovens []*oven
	for _, g := range targets {
		if g.Image == nil {
			continue
		}
		g.Count = 1
		spec := *g.Image
		if !filepath.IsAbs(spec.Dir) {
			spec.Dir = filepath.Join(filepath.Dir(file.Path), spec.Dir)
		}
		recipe, err := recipeOf(g, filepath.Dir(file.Path))
		if err != nil {
			return nil, fault.Usagef("group %s: %w", g.Name, err)
		}
		ovens = append(ovens, &oven{group: g, Baker: bake.Baker{Group: g.Name, Spec: spec, Recipe: recipe, Force: force}})
	}
	return ovens, nil
}

// recipeOf digests what goes into a group's image, as far as that is known before it is launched.
func recipeOf(g *config.Group, dir string) (string, error) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%s %q %q %q %q %t\n", g.Provider(), launch.SpecOf(g, dir), g.Image.Name, g.Image.Family, g.Image.Tags, g.Image.Seal)
	for _, s := range g.Steps {
		digest, err := step.Digest(s, func(reference string) (string, error) { return reference, nil })
		if err != nil {
			return "", err
		}
		fmt.Fprintln(sum, digest)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16]), nil
}

// resumeBake takes over the stack of a bake that died while it made some of these very images, and no others.
func (p *pass) resumeBake(ctx context.Context, home state.Home, ovens []*oven) bool {
	slots, _ := home.Slots(ctx)
	for _, slot := range slices.Backward(slots) {
		if slot == state.Plain {
			break
		}
		h, err := hold(ctx, home, slot, string(state.PurposeBake), p.events)
		if err != nil {
			// It is still running, or is for `muster down` to explain.
			continue
		}
		s := h.State()
		same := slices.DeleteFunc(slices.Clone(ovens), func(o *oven) bool { return s.Bakes[o.Group].Recipe != o.Recipe })
		if len(same) == 0 || len(same) != len(s.Bakes) {
			_ = h.release(ctx)
			continue
		}
		// Once a teardown has begun, only the images that were ready are left.
		if s.Stack.Closing && (len(same) < len(ovens) || slices.ContainsFunc(same, func(o *oven) bool { return s.Bakes[o.Group].Image == nil })) {
			_ = h.release(ctx)
			continue
		}
		p.take(h)
		for _, o := range ovens {
			key := fleet.Name(o.Group, 1)
			if o.resumed = slices.Contains(same, o); !o.resumed && s.Hosts[key].Launched() {
				// It may be half sealed.
				p.Note(p.Edit(key, func(h *state.Host) { h.Machine.Doomed = true }))
			}
		}
		p.events.Emit(event.Event{Kind: event.Notice, Message: "taking up the bake of " + s.Stack.Created.Local().Format(time.DateTime)})
		return true
	}
	return false
}

// openOvens opens the pass on the groups that are still to be run, and checks the images' names.
func (p *pass) openOvens(ctx context.Context, groups, targets []*config.Group, ovens []*oven) error {
	finale, running := map[string]rollout.Finale{}, map[string]bool{}
	var need func(name string)
	need = func(name string) {
		if !running[name] {
			running[name] = true
			for _, needed := range p.file.Group(name).Needs {
				need(needed)
			}
		}
	}
	sealed := p.State().Bakes
	for _, g := range targets {
		if _, done := sealed[g.Name]; !done {
			need(g.Name)
		}
	}
	for _, o := range ovens {
		if delete(running, o.Group); !o.resumed {
			finale[o.Group], running[o.Group] = o, true
		}
	}
	// This also keeps the fleet's hands off the sealed machines.
	for name := range running {
		p.options.Limit = append(p.options.Limit, name)
	}
	p.idle = len(running) == 0
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *config.Group) bool {
		_, resumed := sealed[g.Name]
		return !running[g.Name] && !resumed
	})
	if err := p.open(ctx, groups, finale); err != nil {
		return err
	}
	names := map[[3]string]string{}
	for _, o := range ovens {
		g := p.fleet.Group(o.Group)
		o.Site, o.Watch, o.Journal, o.publicKeys = g.Site, g.Watch, p.Journal, g.Request.PublicKeys
		o.Events = event.For(p.events, o.Group, fleet.Name(o.Group, 1))
		name := [3]string{g.Site.Key(), o.Spec.Name}
		if site.Local(o.group.Provider()) {
			name = [3]string{"", o.Spec.Name, o.Spec.Dir}
		}
		if other, taken := names[name]; taken {
			return fault.Usagef("the groups %s and %s would both make the image %s", other, o.Group, o.Spec.Name)
		}
		names[name] = o.Group
		if !o.resumed {
			if err := o.Check(ctx); err != nil {
				return fmt.Errorf("group %s: %w", o.Group, err)
			}
		}
	}
	return nil
}

func finishResumed(ctx context.Context, ovens []*oven) error {
	var running sync.WaitGroup
	errs := make([]error, len(ovens))
	for i, o := range ovens {
		if !o.resumed {
			continue
		}
		running.Go(func() {
			began := time.Now()
			if err := o.After(ctx); err != nil {
				errs[i] = fmt.Errorf("%s: %w", fleet.Name(o.Group, 1), err)
				o.Events.Emit(event.Event{Kind: event.HostFailed, Error: err.Error(), Hint: fault.Hint(err)})
				return
			}
			o.Events.Emit(event.Event{Kind: event.HostDone, Elapsed: time.Since(began)})
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func writeManifest(path, stack string, images []Image) error {
	data, err := json.MarshalIndent(struct {
		Stack  string  `json:"stack"`
		Images []Image `json:"images"`
	}{stack, images}, "", "  ")
	if err == nil {
		// Not by a rename, as the path may be a link or a device.
		err = os.WriteFile(path, append(data, '\n'), 0o666)
	}
	if err != nil {
		return fmt.Errorf("the images are made, but the manifest is not: %w", err)
	}
	return nil
}
