package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sync/errgroup"
)

// writeBehind is how many bytes may wait for the disk before it is asked to take them.
const writeBehind = 4 << 20

// pendingFile is a hidden file beside its target. It is synced while it is written, so little is left for the end.
type pendingFile struct {
	disk        *disk
	file        *os.File
	target, top string
	mode        Mode
	stop        func() bool

	unsynced int
	behind   *errgroup.Group
	finished bool
	err      error
}

func (p *pendingFile) Write(b []byte) (int, error) {
	n, err := p.file.Write(b)
	p.unsynced += n
	if p.unsynced < writeBehind {
		return n, err
	}
	if p.behind == nil {
		p.behind = new(errgroup.Group)
		p.behind.SetLimit(1)
	}
	if p.behind.TryGo(p.file.Sync) {
		p.unsynced = 0
	}
	return n, err
}

func (p *pendingFile) Finish() error {
	if p.finished {
		return p.err
	}
	p.finished = true
	p.err = p.file.Sync()
	if p.behind != nil {
		p.err = cmp.Or(p.behind.Wait(), p.err)
	}
	p.err = cmp.Or(p.err, p.file.Close())
	return p.err
}

func (p *pendingFile) Commit() error {
	err := p.Finish()
	if !p.stop() {
		return context.Canceled
	}
	if err != nil {
		return err
	}
	defer p.disk.touch(p.target, p.top)
	if p.mode == Replace {
		return os.Rename(p.file.Name(), p.target)
	}
	defer p.remove()
	err = os.Link(p.file.Name(), p.target)
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The file system has no hard links, so the name is taken first and filled after.
	taken, err := os.OpenFile(p.target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return cmp.Or(taken.Close(), os.Rename(p.file.Name(), p.target))
}

func (p *pendingFile) Discard() {
	p.stop()
	p.remove()
}

func (p *pendingFile) remove() {
	_ = p.file.Close()
	_ = os.Remove(p.file.Name())
}

// Stream is a Pending for a destination that cannot take anything back, such as standard output.
type Stream struct{ io.Writer }

// Finish syncs the destination if it is a regular file.
func (s Stream) Finish() error {
	file, ok := s.Writer.(*os.File)
	if !ok {
		return nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	return file.Sync()
}

// Commit is Finish.
func (s Stream) Commit() error { return s.Finish() }

// Discard does nothing.
func (Stream) Discard() {}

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
