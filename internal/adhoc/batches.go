package adhoc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/event"
	"github.com/muster/muster/internal/fault"
)

// rollOut works on the hosts batch by batch, and starts no more once too many have failed.
func (f *fleet) rollOut(ctx context.Context, parallel int, rollout config.Rollout, work func(i int) error) error {
	total := len(f.hosts)
	size, budget := total, total
	if rollout.Batch.Set {
		size = max(rollout.Batch.Of(total), 1)
	}
	if rollout.MaxFailures.Set {
		budget = rollout.MaxFailures.Of(total)
	}
	var running errgroup.Group
	running.SetLimit(cmp.Or(parallel, total))
	var failed atomic.Int64
	errs := make([]error, total)
	for i, h := range f.hosts {
		if i%size == 0 {
			_ = running.Wait()
		}
		running.Go(func() error {
			switch {
			case ctx.Err() != nil:
				errs[i] = context.Cause(ctx)
			case failed.Load() > int64(budget):
				h.events.Emit(event.Event{Kind: event.HostFailed, Error: fmt.Sprintf("not started: more than %d failed", budget)})
			default:
				h.began = time.Now()
				if errs[i] = f.conclude(h, work(i)); errs[i] != nil {
					failed.Add(1)
				}
			}
			return nil
		})
	}
	// Each host's error is in errs.
	_ = running.Wait()
	return errors.Join(errs...)
}

func parseShare(flag, text string) (config.Share, error) {
	if text == "" {
		return config.Share{}, nil
	}
	digits, percent := strings.CutSuffix(text, "%")
	number, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || percent && number > 100 {
		return config.Share{}, fault.Usagef("%s takes a number of hosts, or a percentage up to 100%%, not %q", flag, text)
	}
	return config.Share{Set: true, Number: int(number), Percent: percent}, nil
}
