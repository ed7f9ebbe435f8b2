package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/term"

	"github.com/ch-arrow/charrow/cmd/internal/dataset"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/store"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// openFiles returns the batches of the inputs that the arguments name.
func (a *app) openFiles(ctx context.Context, args []string) (array.RecordReader, error) {
	if len(args) == 0 {
		if isTerminal(a.stdin) {
			return nil, misusef("name an input file, pipe one in, or give --query or --table")
		}
		args = []string{"-"}
	}
	var files []formats.File
	for _, name := range args {
		found, err := a.filesAt(ctx, name)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return formats.Read(files, a.read)
}

func (a *app) filesAt(ctx context.Context, location string) ([]formats.File, error) {
	if location == "-" {
		return []formats.File{{Name: "standard input", Open: func() (io.ReadCloser, error) { return io.NopCloser(a.stdin), nil }}}, nil
	}
	if scheme, rest, ok := strings.Cut(location, "://"); ok && (scheme != "s3" || strings.Contains(strings.Split(rest, "/")[0], "@")) {
		return nil, misusef("an input is a file, a directory or an s3:// URL without a login; for a server, use --url") // it may hold a password
	}
	if info, err := os.Stat(location); err == nil && info.IsDir() {
		location = strings.TrimSuffix(location, "/") + "/"
	} else if err == nil {
		a.meter.Total.Add(info.Size())
	}
	dir, name := store.Split(location)
	s, err := store.Open(dir, a.s3)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return dataset.Files(ctx, s, dir)
	}
	return []formats.File{{Name: location, Open: func() (io.ReadCloser, error) {
		file, err := s.Open(ctx, name)
		if local, ok := file.(*os.File); ok && err == nil {
			return countedFile{local, &a.meter.Done}, nil
		} else if cause := errors.Unwrap(err); cause != nil {
			return nil, cause // its reader adds the name
		}
		return file, err
	}}}, nil
}

// open returns the batches of the input files, or those that fromServer opens.
func (a *app) open(ctx context.Context, args []string, fromServer func(*export.Source) (array.RecordReader, error)) (array.RecordReader, error) {
	if reads, err := a.server.readsServer(args); err != nil {
		return nil, err
	} else if !reads {
		return a.openFiles(ctx, args)
	}
	server, err := a.openServer(ctx)
	if err != nil {
		return nil, err
	}
	return fromServer(server)
}

type countedRows struct {
	array.RecordReader
	rows *atomic.Int64
}

func (r countedRows) Next() bool {
	more := r.RecordReader.Next()
	if more {
		r.rows.Add(r.RecordBatch().NumRows())
	}
	return more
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
