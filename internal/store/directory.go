package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
)

type directory string

func (d directory) path(name string) string {
	return filepath.Join(string(d), filepath.FromSlash(name))
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// inParent makes the directory of a file and calls create, again if another process removed it as empty meanwhile.
func inParent(target string, create func() error) (err error) {
	for range 3 {
		if err = os.MkdirAll(filepath.Dir(target), 0o777); err == nil {
			err = create()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func (d directory) Create(ctx context.Context, name string) (Pending, error) {
	target := d.path(name)
	if resolved, err := filepath.EvalSymlinks(target); err == nil {
		target = resolved
	}
	mode := fs.FileMode(0o666)
	if info, err := os.Stat(d.path(name)); err == nil && !info.Mode().IsRegular() { // a pipe or a device
		file, err := os.OpenFile(d.path(name), os.O_WRONLY, 0)
		return Unbuffered{file}, err
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	p := &pendingFile{target: target}
	temporary := filepath.Join(filepath.Dir(target), fmt.Sprintf(".%.60s.%.8s.tmp", filepath.Base(target), rand.Text()))
	err := inParent(target, func() (err error) {
		p.File, err = os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot create %s: %w", target, cmp.Or(errors.Unwrap(err), err))
	}
	// An interrupted process may not get as far as its deferred calls.
	p.stop = context.AfterFunc(ctx, p.remove)
	return p, nil
}

type pendingFile struct {
	*os.File
	target string
	stop   func() bool
}

func (p *pendingFile) Commit() error {
	if !p.stop() {
		return context.Canceled
	}
	if err := p.Close(); err != nil {
		return err
	}
	return os.Rename(p.Name(), p.target)
}

func (p *pendingFile) Discard() {
	p.stop()
	p.remove()
}

func (p *pendingFile) remove() { _, _ = p.Close(), os.Remove(p.Name()) }

// Unbuffered is a Pending for a destination that cannot take anything back, such as standard output.
type Unbuffered struct{ io.Writer }

// Commit does nothing.
func (Unbuffered) Commit() error { return nil }

// Discard does nothing.
func (Unbuffered) Discard() {}

func (d directory) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.path(name))
}

func (d directory) Exists(_ context.Context, name string) (bool, error) {
	info, err := os.Stat(d.path(name))
	return err == nil && (info.Mode().IsRegular() || info.IsDir()), ignoreMissing(err)
}

func (d directory) List(_ context.Context, dir string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(cmp.Or(string(d), ".")), path.Clean("./"+dir), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return ignoreMissing(err)
	})
	return names, err
}

func (d directory) Remove(_ context.Context, name string) error {
	if err := ignoreMissing(os.Remove(d.path(name))); err != nil {
		return err
	}
	d.prune(name)
	return nil
}

var temporaryName = regexp.MustCompile(`(^|/)\.([^/]+)\.\w{8}\.tmp$`)

func (d directory) Sweep(ctx context.Context, match func(string) bool) error {
	names, err := d.List(ctx, "")
	for i := 0; i < len(names) && err == nil; i++ {
		if match(temporaryName.ReplaceAllString(names[i], "$1$2")) {
			err = d.Remove(ctx, names[i])
		}
	}
	return err
}

// prune removes the directories above name that are left empty.
func (d directory) prune(name string) {
	for dir := path.Dir(name); dir != "." && os.Remove(d.path(dir)) == nil; {
		dir = path.Dir(dir)
	}
}

// ScratchFile is a temporary file that goes when it is closed.
type ScratchFile struct{ *os.File }

// NewScratchFile returns a ScratchFile in dir, or in the system's directory for them.
func NewScratchFile(dir string) (ScratchFile, error) {
	file, err := os.CreateTemp(dir, "ch2parquet-")
	if err == nil {
		_ = os.Remove(file.Name()) // then even a kill leaves nothing, except on Windows
	}
	return ScratchFile{file}, err
}

// Close closes and removes the file.
func (f ScratchFile) Close() error {
	return errors.Join(f.File.Close(), ignoreMissing(os.Remove(f.Name())))
}
