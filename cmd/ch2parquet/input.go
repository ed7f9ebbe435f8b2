package main

import (
	"context"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/ch-arrow/charrow/internal/formats"
	"github.com/ch-arrow/charrow/internal/store"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// openFiles returns the batches of the inputs that the arguments name.
func (a *app) openFiles(ctx context.Context, args []string) (*formats.Source, error) {
	if len(args) == 0 {
		if isTerminal(a.stdin) {
			return nil, misusef("name an input file, pipe one in, or give --query or --table")
		}
		args = []string{"-"}
	}
	files := make([]formats.File, len(args))
	for i, name := range args {
		files[i] = formats.File{Name: name, Open: func() (io.ReadCloser, error) { return a.openFile(ctx, name) }}
		if name == "-" {
			files[i].Name = "standard input"
		} else if info, err := os.Stat(name); err == nil {
			a.meter.Total.Add(info.Size())
		}
	}
	return formats.Read(files, a.read)
}

func (a *app) openFile(ctx context.Context, location string) (io.ReadCloser, error) {
	if location == "-" {
		return io.NopCloser(a.stdin), nil
	}
	dir, name := store.Split(location)
	s, err := store.Open(ctx, dir, a.s3)
	if err != nil {
		return nil, err
	}
	file, err := s.Open(ctx, name)
	if local, ok := file.(*os.File); ok && err == nil {
		return countedFile{local, &a.meter.Done}, nil
	}
	return file, err
}

type countedFile struct {
	file *os.File
	done *atomic.Int64
}

func (f countedFile) count(n int, err error) (int, error) {
	f.done.Add(int64(n))
	return n, err
}

func (f countedFile) Read(b []byte) (int, error)               { return f.count(f.file.Read(b)) }
func (f countedFile) ReadAt(b []byte, at int64) (int, error)   { return f.count(f.file.ReadAt(b, at)) }
func (f countedFile) Seek(at int64, whence int) (int64, error) { return f.file.Seek(at, whence) }
func (f countedFile) Close() error                             { return f.file.Close() }
