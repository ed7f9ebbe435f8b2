package load

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/store"
)

// digest returns 80 bits of the SHA-256 of some values, short enough for a table's name.
func digest(values ...any) string {
	return fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "%#v", values)))
}

// fingerprints tells files apart by their full names and their bytes. A file that is named twice counts twice.
func fingerprints(ctx context.Context, inputs []*input) (map[*input]string, error) {
	prints := make([]string, len(inputs))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(surveyors)
	for i, in := range inputs {
		tasks.Go(func() (err error) {
			prints[i], err = fingerprint(ctx, in)
			if err != nil {
				return fmt.Errorf("%s: %w", in.Name, err)
			}
			return nil
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	byInput, times := map[*input]string{}, map[string]int{}
	for i, in := range inputs {
		byInput[in] = digest(prints[i], times[prints[i]])
		times[prints[i]]++
	}
	return byInput, nil
}

// remoteEnd is how much of each end of a remote file is read. The last has the footer of a Parquet file.
const remoteEnd = 1 << 20

func fingerprint(ctx context.Context, in *input) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	opened, err := in.Open()
	if err != nil {
		return "", err
	}
	defer opened.Close()
	file := opened.(io.ReadSeeker) // the caller has refused any other
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}

	name, spans := in.Name, [][2]int64{{0, size}}
	if !store.IsRemote(name) {
		name, err = fullName(name)
	} else if size > 2*remoteEnd {
		spans = [][2]int64{{0, remoteEnd}, {size - remoteEnd, remoteEnd}}
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	buffer := make([]byte, min(size+1, 256<<10))
	for _, span := range spans {
		_, seekErr := file.Seek(span[0], io.SeekStart)
		_, readErr := io.CopyBuffer(sum, io.LimitReader(file, span[1]), buffer)
		err = cmp.Or(err, seekErr, readErr)
	}
	return digest(name, size, sum.Sum32()), err
}

// fullName is the same by whichever link the file's directory is reached.
// The file's own link is not followed, as a cache may keep the like files of many names in one.
func fullName(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	return filepath.Join(dir, filepath.Base(path)), err
}
