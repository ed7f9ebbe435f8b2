package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// walk lists a directory, and follows its links.
type walk struct {
	dir     string
	deep    bool
	reached []string // where dir and the links that were followed really are
	entries []Entry
}

func (d *disk) List(_ context.Context, dir string, deep bool) ([]Entry, error) {
	w := &walk{dir: dir, deep: deep}
	if deep {
		real, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return nil, ignoreMissing(err)
		}
		w.reached = []string{real}
	}
	err := w.directory("")
	return w.entries, err
}

func (w *walk) directory(name string) error {
	children, err := os.ReadDir(w.dir + name)
	if errors.Is(err, fs.ErrPermission) && name != "" { // such as lost+found, which matters only to a reader
		w.entries = append(w.entries, Entry{Name: strings.TrimSuffix(name, "/"), Problem: fs.ErrPermission})
		return nil
	}
	if err != nil && !errors.Is(err, syscall.ENOTDIR) {
		return ignoreMissing(err)
	}
	for _, child := range children {
		if err := w.visit(name+child.Name(), child); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) visit(name string, child fs.DirEntry) error {
	info, err := child.Info()
	if err != nil {
		return ignoreMissing(err) // it has been removed meanwhile
	}
	entry := Entry{Name: name}
	if child.Type() == fs.ModeSymlink {
		info, entry.Problem = w.follow(name)
	}
	switch {
	case entry.Problem != nil:
	case info.IsDir() && w.deep:
		return w.directory(name + "/")
	case info.IsDir():
		entry.Name += "/"
	case !info.Mode().IsRegular():
		entry.Problem = errors.New("it is not a regular file")
	default:
		entry.Size = info.Size()
	}
	w.entries = append(w.entries, entry)
	return nil
}

// follow refuses a link that would bring the same files in twice, or lead in a circle.
func (w *walk) follow(name string) (fs.FileInfo, error) {
	target, err := filepath.EvalSymlinks(w.dir + name)
	if err != nil {
		return nil, fmt.Errorf("it is a broken link: %w", err)
	}
	if w.deep && !IsVisible(name) {
		return nil, errors.New("it is a hidden link")
	}
	for _, other := range w.reached {
		if leadsTo(other, target) || leadsTo(target, other) {
			return nil, fmt.Errorf("it is a link to %s, whose rows would be read twice", target)
		}
	}
	if w.deep {
		w.reached = append(w.reached, target)
	}
	return os.Stat(target)
}

// leadsTo reports whether a walk of dir meets target as data.
func leadsTo(dir, target string) bool {
	const separator = string(filepath.Separator)
	rest, below := strings.CutPrefix(target+separator, strings.TrimSuffix(dir, separator)+separator)
	return below && IsVisible(filepath.ToSlash(rest))
}
