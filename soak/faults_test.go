package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/provider/ec2/ec2test"
)

const (
	apiFaultRate = 0.1
	deathCode    = "Server.InternalError"
)

// A moment is the first event of a kind for one host and step. Faults hang on moments, not on the
// clock, so that a seed spreads them in the same way on a computer of any speed.
type moment struct {
	host string
	kind muster.EventKind
	step string
}

type blow struct {
	delay  time.Duration
	strike func(host string)
}

// faults is a round's plan of what goes wrong, and carries it out.
type faults struct {
	r *round
	// underWay counts the blows that are due but not over.
	underWay sync.WaitGroup

	mu     sync.Mutex
	random *rand.Rand
	blows  map[moment][]blow
	// stop ends the muster that is running, if that one may be ended.
	stop context.CancelFunc
	// untilStop counts down the beginnings and ends of API calls. Muster is stopped at zero.
	untilStop int
	deaths    int
}

func planFaults(r *round, seed uint64) *faults {
	f := &faults{r: r, random: rand.New(rand.NewPCG(seed, 0)), blows: map[moment][]blow{}}
	booted := []moment{{kind: muster.EventReady}}
	for step := 1; step <= steps; step++ {
		name := stepName(step)
		booted = append(booted, moment{kind: muster.EventStepStarted, step: name}, moment{kind: muster.EventStepFinished, step: name})
		if isScript(step) {
			booted = append(booted, moment{kind: muster.EventOutput, step: name})
		}
	}
	all := append([]moment{{kind: muster.EventLaunched}}, booted...)
	plan := func(count int, moments []moment, strike func(string)) {
		for range count {
			at := moments[f.random.IntN(len(moments))]
			at.host = fmt.Sprint("web-", 1+f.random.IntN(r.count))
			f.blows[at] = append(f.blows[at], blow{time.Duration(f.random.Int64N(int64(60 * time.Millisecond))), strike})
		}
	}
	plan(2*r.count, all, f.cutConnections)
	// A first boot that is cut short never does its work, so power is cut only after it.
	plan(2+r.count/8, booted, f.cutPower)
	plan(3+r.count/50, all, func(string) { f.stopMuster() })

	r.cloud.SetCapacity(ec2test.Pool{Type: "t3.small"}, f.random.IntN(r.count))
	r.tally.add("capacity shortfalls", 1)
	f.deaths = f.random.IntN(2 + r.count/50)
	for range f.deaths {
		r.cloud.Doom(ec2test.Death{Code: deathCode, Message: "Internal error on launch"})
	}
	r.tally.add("deaths while pending", f.deaths)
	r.cloud.SetHook(f.onCall)
	return f
}

// stopWithin has muster stopped at one of the next calls, before it takes effect or after.
func (f *faults) stopWithin(calls int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.untilStop = 1 + f.random.IntN(2*calls)
}

// callOff drops the blows whose moments have not come. The API goes on failing.
func (f *faults) callOff() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.blows, f.untilStop = nil, 0
}

func (f *faults) setStop(stop context.CancelFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stop = stop
}

func (f *faults) stopMuster() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stop != nil {
		f.stop()
	}
}

func (f *faults) onCall(call ec2test.Call) (proceed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.untilStop--; f.untilStop == 0 && f.stop != nil {
		f.stop()
		return false
	}
	if call.Done || f.random.Float64() >= apiFaultRate {
		return true
	}
	kind, fault := "API errors", ec2test.Fault{Code: "InternalError", Message: "An internal error has occurred", AfterEffect: f.random.IntN(2) == 0}
	switch f.random.IntN(3) {
	case 0:
		kind, fault = "API throttles", ec2test.Throttled()
	case 1:
		kind, fault = "API replies lost", ec2test.LostReply()
	}
	f.r.cloud.Fail(call.Action, fault)
	f.r.tally.add(kind, 1)
	return true
}

func (f *faults) onEvent(e muster.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := moment{e.Host, e.Kind, e.Step}
	for _, b := range f.blows[at] {
		f.underWay.Go(func() {
			// This goroutine is not muster's, though muster's started it.
			pprof.SetGoroutineLabels(context.Background())
			time.Sleep(b.delay)
			b.strike(e.Host)
		})
	}
	delete(f.blows, at)
}

func (f *faults) cutConnections(name string) {
	if m, ok := f.r.machines()[name]; ok {
		// It fails on a host that is rebooting, which has no connections.
		if said, _ := m.Exec(f.r.script("cut.sh")); said != "" {
			f.r.tally.add("cut connections", 1)
		}
	}
}

func (f *faults) cutPower(name string) {
	if m, ok := f.r.machines()[name]; ok {
		m.note("power")
		if err := m.Reboot(); err != nil {
			f.r.t.Errorf("rebooting %s: %v", name, err)
		}
		f.r.tally.add("reboots", 1)
	}
}
