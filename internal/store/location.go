package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Options are for object stores.
type Options struct {
	Endpoint string // by default from the environment, or else Amazon's
	Region   string
	// PartSize is the memory of each file that is being written. A file has at most 10,000 parts.
	PartSize int
}

// Opener finds the directories that users name. It connects to each bucket once.
type Opener struct {
	Options
	backends map[string]Backend
}

// schemePattern takes in a URL that has lost a slash, and leaves out a drive's letter.
var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+):(//?)`)

// IsRemote reports whether a location is a URL.
func IsRemote(location string) bool { return schemePattern.MatchString(location) }

// IsDirectory reports whether a location is spelled as a directory, or as a whole bucket.
func IsDirectory(location string) bool {
	if scheme := schemePattern.FindString(location); scheme != "" && !strings.Contains(location[len(scheme):], "/") {
		return true
	}
	_, name := filepath.Split(location)
	return name == ""
}

// Check refuses a URL that names no store. Its error leaves the URL out, as it may hold a password.
func Check(location string) error {
	match := schemePattern.FindStringSubmatch(location)
	if match == nil {
		return nil
	}
	bucket, _, _ := strings.Cut(location[len(match[0]):], "/")
	switch {
	case !strings.EqualFold(match[1], "s3") || match[2] != "//":
		return fmt.Errorf("%s is not a place for files; give a path or an s3:// URL", match[0])
	case bucket == "" || strings.ContainsAny(bucket, ":@"):
		return fmt.Errorf("an %s URL starts with a bucket, and takes no login; "+
			"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", match[0])
	}
	return nil
}

// Open returns the directory of a path or URL, and the name of the file in it, which is empty for a directory.
func (o *Opener) Open(ctx context.Context, location string) (dir Dir, name string, err error) {
	if err := Check(location); err != nil {
		return dir, "", err
	}
	var key string
	if scheme := schemePattern.FindString(location); scheme != "" {
		var bucket string
		bucket, key, _ = strings.Cut(location[len(scheme):], "/")
		dir.root = strings.ToLower(scheme) + bucket + "/"
	} else if key, err = absolute(location); err != nil {
		return dir, "", err
	}
	split := strings.LastIndexByte(key, '/') + 1
	dir.path, name = key[:split], key[split:]
	dir.backend, err = o.backend(ctx, dir.root)
	return dir, name, err
}

// OpenDir is Open for a directory, whether or not its location ends in a slash.
func (o *Opener) OpenDir(ctx context.Context, location string) (Dir, error) {
	dir, name, err := o.Open(ctx, location)
	if name != "" {
		dir = dir.Sub(name + "/")
	}
	return dir, err
}

func (o *Opener) backend(ctx context.Context, root string) (backend Backend, err error) {
	if known, ok := o.backends[root]; ok {
		return known, nil
	}
	if root == "" {
		backend = newDisk()
	} else if backend, err = openBucket(ctx, root, o.Options); err != nil {
		return nil, err
	}
	if o.backends == nil {
		o.backends = map[string]Backend{}
	}
	o.backends[root] = backend
	return backend, nil
}

// absolute keeps the links in a path, as their names may hold partition values.
func absolute(location string) (string, error) {
	dir, name := filepath.Split(location)
	if name == "." || name == ".." {
		dir, name = location+"/", ""
	}
	if !filepath.IsAbs(dir) && filepath.VolumeName(dir) == "" {
		working, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = working + string(filepath.Separator) + dir
	}
	// Above a link, ".." is the parent of its target, which no rule of spelling finds.
	if last := strings.LastIndex(filepath.ToSlash(dir), "/../"); last >= 0 {
		above, err := filepath.EvalSymlinks(dir[:last+len("/../")])
		if err != nil {
			return "", err
		}
		dir = filepath.Join(above, dir[last+len("/../"):])
	}
	dir, err := filepath.Abs(dir)
	return strings.TrimSuffix(filepath.ToSlash(dir), "/") + "/" + name, err
}

// Resolve returns where a file or directory really is, if links lead there, and whether it is a directory.
func (d Dir) Resolve(name string) (real Dir, realName string, isDir bool) {
	if _, onDisk := d.backend.(*disk); !onDisk {
		return d, name, name == ""
	}
	target, err := filepath.EvalSymlinks(d.path + name)
	if err != nil {
		return d, name, name == ""
	}
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		target = strings.TrimSuffix(target, string(filepath.Separator)) + "/"
	}
	real = d
	real.path, realName = filepath.Split(filepath.ToSlash(target))
	return real, realName, realName == ""
}
