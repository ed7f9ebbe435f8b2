// Package store reads and writes files on a disk or in S3, such that no reader sees one half-written.
package store

import (
	"context"
	"io"
	"path/filepath"
	"strings"
)

// Store is a directory, or a prefix in a bucket. Names in it are relative, with forward slashes.
type Store interface {
	// Create starts a file, which takes its name, from any earlier file, when it is committed.
	Create(ctx context.Context, name string) (Pending, error)
	// Open fails with fs.ErrNotExist for a missing file. The result is also an io.ReaderAt and an io.Seeker.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Exists reports whether there is a file of that name.
	Exists(ctx context.Context, name string) (bool, error)
	// List returns every file whose name starts with dir, which is empty or ends in a slash.
	List(ctx context.Context, dir string) ([]string, error)
	// Remove removes a file if it is there.
	Remove(ctx context.Context, name string) error
	// Sweep removes every file whose name matches, and what a killed process left unfinished of such files.
	Sweep(ctx context.Context, match func(name string) bool) error
}

// Pending is a file that is being written.
type Pending interface {
	io.Writer
	Commit() error
	// Discard removes what was written. After Commit it does nothing.
	Discard()
}

// Options are for S3.
type Options struct {
	Endpoint string // by default from the environment, or else Amazon's
	Region   string
	// PartSize is the memory of each file that is being written. A file has at most 10,000 parts.
	PartSize int
}

// Open returns the store at a directory's path or s3:// URL.
func Open(location string, options Options) (Store, error) {
	if rest, ok := strings.CutPrefix(location, s3Scheme); ok {
		return openBucket(rest, options)
	}
	return directory(location), nil
}

const s3Scheme = "s3://"

// Split returns the location of a file's store, and its name there.
func Split(location string) (dir, name string) {
	if strings.HasPrefix(location, s3Scheme) {
		i := strings.LastIndexByte(location, '/') + 1
		if i == len(s3Scheme) {
			return location + "/", ""
		}
		return location[:i], location[i:]
	}
	return filepath.Split(location)
}

// IsDirectory reports whether a location is spelled as a directory.
func IsDirectory(location string) bool {
	_, name := Split(location)
	return name == ""
}

// ReadFile returns a whole file.
func ReadFile(ctx context.Context, s Store, name string) ([]byte, error) {
	file, err := s.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// WriteFile writes a whole file.
func WriteFile(ctx context.Context, s Store, name string, data []byte) error {
	file, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Commit()
}
