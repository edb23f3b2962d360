// Package statetest is a journal's store in memory, for tests of what happens when it fails.
package statetest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/muster/muster/internal/state"
)

// Store is a state.Store. The zero value is empty.
type Store struct {
	// BeforeWrite, if set, is called before each write, which fails with its error.
	BeforeWrite func() error

	mutex sync.Mutex
	data  []byte
	lease *lease
}

// Read implements state.Store.
func (s *Store) Read(context.Context) ([]byte, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.data), nil
}

// Lock implements state.Store.
func (s *Store) Lock(_ context.Context, holder state.Holder) (state.Lease, []byte, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.lease != nil {
		return nil, nil, &state.LockedError{Holder: s.lease.holder}
	}
	s.lease = &lease{store: s, holder: holder, lost: make(chan struct{})}
	return s.lease, slices.Clone(s.data), nil
}

// Lapse takes the lease from its holder, as its death would.
func (s *Store) Lapse() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.lease != nil {
		close(s.lease.lost)
		s.lease = nil
	}
}

type lease struct {
	store  *Store
	holder state.Holder
	lost   chan struct{}
}

func (l *lease) write(change func(before []byte) []byte) error {
	if l.store.BeforeWrite != nil {
		if err := l.store.BeforeWrite(); err != nil {
			return err
		}
	}
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	if l.store.lease != l {
		return state.ErrLeaseLost
	}
	l.store.data = change(l.store.data)
	return nil
}

func (l *lease) Append(_ context.Context, lines []byte) error {
	return l.write(func(before []byte) []byte { return append(before, lines...) })
}

func (l *lease) Replace(_ context.Context, journal []byte) error {
	return l.write(func([]byte) []byte { return slices.Clone(journal) })
}

func (l *lease) Lost() <-chan struct{} { return l.lost }

func (l *lease) Release(context.Context) error {
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	if l.store.lease != l {
		return errors.New("the lease is not held")
	}
	l.store.lease = nil
	return nil
}

// Buckets is a Store for each URL.
type Buckets struct{ stores sync.Map }

// At returns the store at a URL.
func (b *Buckets) At(url string) *Store {
	store, _ := b.stores.LoadOrStore(url, &Store{})
	return store.(*Store)
}

// Open is At, in the form that the engine takes.
func (b *Buckets) Open(_ context.Context, url string) (state.Store, error) { return b.At(url), nil }
