package muster

import (
	"context"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/engine"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/provider"
	"github.com/muster/muster/internal/provider/ec2"
	"github.com/muster/muster/internal/provider/gce"
	"github.com/muster/muster/internal/provider/qemu"
	"github.com/muster/muster/internal/provider/sandbox"
	"github.com/muster/muster/internal/state/bucket"
)

// newEngine gives the engine its providers and stores. No other package imports them all.
func newEngine() engine.Engine {
	providers := map[string]struct {
		locate func(*config.Group) provider.Location
		open   func(context.Context, provider.Location) (provider.Provider, error)
	}{
		"ec2":     {ec2.Locate, ec2.Open},
		"gce":     {gce.Locate, gce.Open},
		"qemu":    {qemu.Locate, qemu.Open},
		"sandbox": {sandbox.Locate, sandbox.Open},
	}
	return engine.Engine{
		Locate: func(group *config.Group) provider.Location { return providers[group.Provider()].locate(group) },
		OpenProvider: func(ctx context.Context, location provider.Location) (provider.Provider, error) {
			known, ok := providers[location.Provider]
			if !ok {
				return nil, fault.WithHint(fault.Usagef("this muster has no provider %q", location.Provider), "use the version that made the stack")
			}
			return known.open(ctx, location)
		},
		OpenBucket: bucket.Open,
	}
}
