// Package storetest is a store in memory for tests, whose every operation a test can delay, fail or cut off.
package storetest

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ch-arrow/charrow/internal/store"
)

// Memory is the files of a store. It knows which of their names would survive a power failure.
type Memory struct {
	mutex           sync.Mutex
	files, durable  map[string][]byte
	unfinishedFiles map[*pending]bool
}

// New returns an empty store.
func New() *Memory {
	return &Memory{files: map[string][]byte{}, unfinishedFiles: map[*pending]bool{}}
}

// Hook stands around each operation. It calls do, or not, and returns what the caller is to be told.
type Hook func(operation, name string, do func() error) error

// Dir returns the top of the store, as one process sees it. The hook may be nil.
func (m *Memory) Dir(hook Hook) store.Dir {
	if hook == nil {
		hook = func(_, _ string, do func() error) error { return do() }
	}
	return store.NewDir(backend{m, hook}, "memory:", "")
}

// Files returns a copy of what is there now.
func (m *Memory) Files() map[string][]byte {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return maps.Clone(m.files)
}

// Unfinished returns the names of the files that were started, and neither committed nor removed.
func (m *Memory) Unfinished() (names []string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for p := range m.unfinishedFiles {
		names = append(names, p.name)
	}
	return names
}

// LosePower takes back each change since the last Sync for which lost is true.
func (m *Memory) LosePower(lost func() bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(m.files)), maps.Keys(m.durable))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if data, was := m.durable[name]; lost() {
			m.files[name] = data
			if !was {
				delete(m.files, name)
			}
		}
	}
	m.durable = maps.Clone(m.files)
}

type backend struct {
	*Memory
	hook Hook
}

func (b backend) do(operation, name string, do func() error) error {
	return b.hook(operation, name, func() error {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		return do()
	})
}

type pending struct {
	bytes.Buffer
	backend
	name string
	mode store.Mode
}

func (b backend) Create(_ context.Context, dir, name string, mode store.Mode) (store.Pending, error) {
	p := &pending{backend: b, name: dir + name, mode: mode}
	return p, b.do("create", p.name, func() error {
		b.unfinishedFiles[p] = true
		return nil
	})
}

func (p *pending) Finish() error { return nil }

func (p *pending) Commit() error {
	return p.do("commit", p.name, func() error {
		if !p.unfinishedFiles[p] {
			return fs.ErrNotExist
		}
		if _, taken := p.files[p.name]; taken && p.mode == store.Exclusive {
			return fs.ErrExist
		}
		delete(p.unfinishedFiles, p)
		p.files[p.name] = p.Bytes()
		return nil
	})
}

func (p *pending) Discard() {
	_ = p.do("discard", p.name, func() error {
		delete(p.unfinishedFiles, p)
		return nil
	})
}

type file struct{ *bytes.Reader }

func (file) Close() error { return nil }

func (b backend) Open(_ context.Context, dir, name string) (opened store.File, err error) {
	err = b.do("open", dir+name, func() error {
		data, ok := b.files[dir+name]
		if !ok {
			return fs.ErrNotExist
		}
		opened = file{bytes.NewReader(data)}
		return nil
	})
	return opened, err
}

func (b backend) List(_ context.Context, dir string, deep bool) (entries []store.Entry, err error) {
	err = b.do("list", dir, func() error {
		for key, data := range b.files {
			name, below := strings.CutPrefix(key, dir)
			entry := store.Entry{Name: name, Size: int64(len(data))}
			if child, _, nested := strings.Cut(name, "/"); nested && !deep {
				entry = store.Entry{Name: child + "/"}
			}
			if below && !slices.Contains(entries, entry) {
				entries = append(entries, entry)
			}
		}
		return nil
	})
	return entries, err
}

func (b backend) Remove(_ context.Context, dir, name string) error {
	return b.do("remove", dir+name, func() error {
		delete(b.files, dir+name)
		return nil
	})
}

func (b backend) RemoveUnfinished(_ context.Context, dir string, match func(string) bool) error {
	return b.do("remove unfinished", dir, func() error {
		maps.DeleteFunc(b.unfinishedFiles, func(p *pending, _ bool) bool {
			name, below := strings.CutPrefix(p.name, dir)
			return below && match(name)
		})
		return nil
	})
}

func (b backend) Sync() error {
	return b.do("sync", "", func() error {
		b.durable = maps.Clone(b.files)
		return nil
	})
}
