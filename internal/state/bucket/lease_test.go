package bucket

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/state"
)

// memory is a bucket for tests that need to skip time. Its clock is a day behind.
type memory struct {
	mu      sync.Mutex
	objects map[string]stored
	written int
}

type stored struct {
	data []byte
	at   time.Time
}

func newMemory() *memory { return &memory{objects: map[string]stored{}} }

func bucketTime() time.Time { return time.Now().Add(-24 * time.Hour).Truncate(time.Second) }

func (m *memory) list(context.Context, string) (found []object, _ time.Time, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, o := range m.objects {
		found = append(found, object{key, int64(len(o.data)), o.at})
	}
	return found, bucketTime(), nil
}

func (m *memory) get(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if o, ok := m.objects[key]; ok {
		return o.data, nil
	}
	return nil, errAbsent
}

func (m *memory) create(_ context.Context, key string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.objects[key]; ok {
		return errExists
	}
	m.objects[key], m.written = stored{data, bucketTime()}, m.written+len(data)
	return nil
}

func (m *memory) remove(_ context.Context, key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, key)
	return nil
}

// badLink is one holder's way to the bucket.
type badLink struct {
	*memory
	down  atomic.Bool
	delay atomic.Int64
}

func (l *badLink) create(ctx context.Context, key string, data []byte) error {
	if l.down.Load() {
		return errors.New("network is unreachable")
	}
	time.Sleep(time.Duration(l.delay.Load()))
	return l.memory.create(ctx, key, data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lock(t *testing.T, s state.Store, user, want string) state.Lease {
	t.Helper()
	lease, journal, err := s.Lock(t.Context(), state.Holder{User: user})
	must(t, err)
	t.Cleanup(func() { _ = lease.Release(context.Background()) })
	if string(journal) != want {
		t.Fatalf("%s got the journal %q; want %q", user, journal, want)
	}
	return lease
}

func holds(t *testing.T, s state.Store, want string) {
	t.Helper()
	if journal, err := s.Read(t.Context()); err != nil || string(journal) != want {
		t.Fatalf("Read = %.80q, %v; want %.80q", journal, err, want)
	}
}

func TestLeaseLastsWhileRenewedAndLapsesAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &badLink{memory: newMemory()}
		other := &store{objects: link.memory}
		first := lock(t, &store{objects: link}, "ann", "")
		must(t, first.Append(t.Context(), []byte("one\n")))
		time.Sleep(time.Hour)
		link.down.Store(true)
		time.Sleep(10 * time.Second) // an outage that it can ride out
		link.down.Store(false)
		_, _, err := other.Lock(t.Context(), state.Holder{})
		if locked, ok := errors.AsType[*state.LockedError](err); !ok || locked.Holder.User != "ann" {
			t.Fatalf("Lock gave %v", err)
		}

		link.down.Store(true)
		lock(t, other, "bob", "one\n")
		select {
		case <-first.Lost():
		default:
			t.Error("the lease was taken before its holder knew")
		}
		link.down.Store(false)
		if first.Append(t.Context(), []byte("two\n")) == nil || first.Replace(t.Context(), nil) == nil {
			t.Error("a lost lease wrote")
		}
		must(t, first.Release(t.Context()))
		holds(t, other, "one\n")
	})
}

func TestWriteThatLandsAfterATakeoverCountsForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &badLink{memory: newMemory()}
		other := &store{objects: link.memory}
		first, late := lock(t, &store{objects: link}, "ann", ""), make(chan error)
		link.delay.Store(int64(5 * time.Minute))
		go func() { late <- first.Replace(t.Context(), []byte("stale\n")) }()
		must(t, lock(t, other, "bob", "").Replace(t.Context(), []byte("fresh\n")))
		if <-late == nil {
			t.Error("the late write was reported as durable")
		}
		holds(t, other, "fresh\n")
	})
}

func TestLockThatLandsLateDoesNotWin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &badLink{memory: newMemory()}
		link.delay.Store(int64(time.Second))
		go func() {
			time.Sleep(time.Millisecond)
			lease := lock(t, &store{objects: link.memory}, "bob", "")
			_, _ = lease.Append(t.Context(), []byte("one\n")), lease.Release(t.Context())
		}()
		must(t, lock(t, &store{objects: link}, "ann", "one\n").Release(t.Context()))
	})
}

func TestAppendsStayCheapAndObjectsFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		s := &store{objects: m}
		lease, want := lock(t, s, "ann", ""), strings.Repeat("large\n", 10000)
		must(t, lease.Replace(t.Context(), []byte(want)))
		for i := range 1100 {
			line := fmt.Sprintln(i)
			must(t, lease.Append(t.Context(), []byte(line)))
			want += line
		}
		synctest.Wait()
		holds(t, s, want)
		if m.written > 7*len(want) || len(m.objects) > snapshotEvery+1 {
			t.Errorf("%d bytes written for a journal of %d, now in %d objects", m.written, len(want), len(m.objects))
		}
		must(t, m.remove(t.Context(), s.key(1090)))
		if _, err := s.Read(t.Context()); err == nil {
			t.Error("a journal with a hole was read")
		}
		if must(t, lease.Release(t.Context())); len(m.objects) != 1 {
			t.Errorf("%d objects are left", len(m.objects))
		}
	})
}
