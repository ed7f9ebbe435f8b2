package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cespare/xxhash/v2"

	"github.com/ch-arrow/charrow/internal/parquetfile"
	"github.com/ch-arrow/charrow/internal/store"
)

// ErrDamaged is the error for a dataset whose files are not as its manifest says.
var ErrDamaged = errors.New("the dataset is damaged")

func damaged(dir store.Dir, record FileRecord, how string, args ...any) error {
	return fmt.Errorf("%w: %s%s %s", ErrDamaged, dir, record.Name, fmt.Sprintf(how, args...))
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// Verify reads each file that a manifest vouches for, and compares it with its record.
func Verify(ctx context.Context, files []File) error {
	var checks []func() error
	wanted := map[*found]map[string]bool{}
	for _, file := range files {
		if file.dataset == nil {
			continue
		}
		if wanted[file.dataset] == nil {
			wanted[file.dataset] = map[string]bool{}
		}
		wanted[file.dataset][file.record.Name] = true
		checks = append(checks, func() error { return checkFile(ctx, file.dataset.dir, file.record) })
	}
	for d, names := range wanted {
		for _, unit := range d.current.units {
			if len(unit.Files) > 0 && unit.Files[0].XXH64 == "" {
				checks = append(checks, func() error { return checkUnitV1(ctx, d.dir, unit, names) })
			}
		}
	}
	return inParallel(len(checks), func(i int) error { return checks[i]() })
}

// Audit is Verify for files that must all be in a manifest. It also counts their rows.
func Audit(ctx context.Context, files []File) error {
	for _, file := range files {
		if file.dataset == nil {
			return fmt.Errorf("%s is in no manifest, so there is nothing to check it against", file.Name)
		}
	}
	if err := Verify(ctx, files); err != nil {
		return err
	}
	return inParallel(len(files), func(i int) error {
		dir, record := files[i].dataset.dir, files[i].record
		if record.XXH64 == "" {
			return nil
		}
		rows, err := countRows(ctx, dir, record)
		if err == nil && rows != record.Rows {
			return damaged(dir, record, "has %d rows, not %d", rows, record.Rows)
		}
		return err
	})
}

func checkFile(ctx context.Context, dir store.Dir, record FileRecord) error {
	file, err := dir.Open(ctx, record.Name)
	if isMissing(err) {
		return damaged(dir, record, "is missing")
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if record.XXH64 == "" {
		return nil
	}
	hash, size, err := Checksum(ctx, file, record.Size)
	switch {
	case err != nil:
		return err
	case size != record.Size:
		return damaged(dir, record, "has %d bytes, not %d", size, record.Size)
	case checksumText(hash) != record.XXH64:
		return damaged(dir, record, "has another checksum than it was written with")
	}
	return nil
}

// Checksum reads a file, which should have the expected size, and returns its hash and its size.
func Checksum(ctx context.Context, file io.Reader, expected int64) (*xxhash.Digest, int64, error) {
	hash := xxhash.New()
	buffer := make([]byte, min(max(expected, 0)+1, 256<<10))
	size, err := io.CopyBuffer(hash, interruptible{ctx, file}, buffer)
	return hash, size, err
}

type interruptible struct {
	ctx context.Context //nolint:containedctx // it lives within one call
	src io.Reader
}

func (r interruptible) Read(dst []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.src.Read(dst)
}

// checkUnitV1 compares the rows of a unit, which are all that version 1 recorded, if any of its files is wanted.
func checkUnitV1(ctx context.Context, dir store.Dir, unit UnitRecord, wanted map[string]bool) error {
	var suspect *FileRecord
	for i, record := range unit.Files {
		if wanted[record.Name] {
			suspect = &unit.Files[i]
		}
	}
	if suspect == nil {
		return nil
	}
	var rows int64
	for _, record := range unit.Files {
		n, err := countRows(ctx, dir, record)
		if err != nil && !wanted[record.Name] || isMissing(err) {
			return nil // there is nothing to add up, and a wanted file that is missing has its own check
		}
		if err != nil {
			return damaged(dir, record, "cannot be read: %v", err)
		}
		rows += n
	}
	if rows != unit.Rows {
		return damaged(dir, *suspect, "and the other files of its unit have %d rows, not %d", rows, unit.Rows)
	}
	return nil
}

func countRows(ctx context.Context, dir store.Dir, record FileRecord) (int64, error) {
	file, err := dir.Open(ctx, record.Name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	footer, err := parquetfile.ReadFooter(file, size)
	if err != nil {
		return 0, err
	}
	return footer.NumRows, nil
}
