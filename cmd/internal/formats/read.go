package formats

import (
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/typemap"
)

// ReadOptions say how to read an input, and in which forms its columns are wanted.
type ReadOptions struct {
	Dialect
	TempDir string
	// Config goes to the reader of every format. Its mapping has the sink's forms as Defaults, and the user's
	// as Overrides. Its structure describes ClickHouse's formats, and is what the others are cast to.
	Config stream.Config
}

// File is an input. One that is also an io.ReaderAt and an io.Seeker can be read in any order.
type File struct {
	Name string
	Open func() (io.ReadCloser, error)
	// Extend, if it is set, adds the columns that the file's place in a dataset stands for.
	// The reader that it gets and the one that it returns are both released for it.
	Extend func(array.RecordReader) (array.RecordReader, error)
	// Added names those columns, so that the options may name them too.
	Added []string
}

// ErrEmpty is the error for a Native dump of no bytes, which has no schema unless a structure is given.
var ErrEmpty = stream.ErrEmpty

// Open returns the batches of one file. Errors name it. Releasing the reader closes the file.
func Open(file File, o ReadOptions) (array.RecordReader, error) {
	in, err := openInput(file, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	src, err := in.batches(file, in.apply(o.Config))
	if err != nil {
		in.close()
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	return column.NewReader(src.Schema(), func() ([]arrow.RecordBatch, error) {
		if src.Next() {
			src.RecordBatch().Retain()
			return []arrow.RecordBatch{src.RecordBatch()}, nil
		}
		err := src.Err()
		if err == nil {
			err = in.checkEnd()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		return nil, nil
	}, in.close), nil
}

// batches opens the format's reader and what is stacked on it, all of which close releases.
func (in *input) batches(file File, c stream.Config) (array.RecordReader, error) {
	src, err := in.Format.row().open(in, without(c, file.Added))
	if err != nil {
		return nil, err
	}
	in.closers = append(in.closers, src.Release)
	if file.Extend == nil {
		return src, nil
	}
	extended, err := file.Extend(src)
	if err != nil {
		return nil, err
	}
	if extended != src {
		in.closers = append(in.closers, extended.Release)
	}
	if len(c.Columns)+len(c.Exclude) == 0 {
		return extended, nil
	}
	return choose(extended, c)
}

// without returns c for a file that need not have the given columns.
func without(c stream.Config, added []string) stream.Config {
	isAdded := func(name string) bool { return slices.Contains(added, name) }
	c.Columns = slices.DeleteFunc(slices.Clone(c.Columns), isAdded)
	c.Exclude = slices.DeleteFunc(slices.Clone(c.Exclude), isAdded)
	c.Mapping.Overrides = slices.DeleteFunc(slices.Clone(c.Mapping.Overrides),
		func(o typemap.Override) bool { return isAdded(o.Name) })
	return c
}

// choose picks the wanted columns once more, now that a dataset has added its own.
func choose(src array.RecordReader, c stream.Config) (array.RecordReader, error) {
	var names []string
	for _, field := range src.Schema().Fields() {
		names = append(names, field.Name)
	}
	isGone := func(name string) bool { return slices.Contains(c.Exclude, name) && !slices.Contains(names, name) }
	c.Columns = slices.DeleteFunc(slices.Clone(c.Columns), isGone)
	c.Exclude = slices.DeleteFunc(slices.Clone(c.Exclude), isGone)
	chosen, err := c.Choose(names)
	if err != nil {
		return nil, err
	}
	metadata := src.Schema().Metadata()
	schema := arrow.NewSchema(pick(src.Schema().Fields(), chosen), &metadata)
	return column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		if !src.Next() {
			return nil, src.Err()
		}
		batch := src.RecordBatch()
		return []arrow.RecordBatch{array.NewRecordBatch(schema, pick(batch.Columns(), chosen), batch.NumRows())}, nil
	}, nil), nil
}

func pick[T any](all []T, chosen []int) (picked []T) {
	for _, i := range chosen {
		picked = append(picked, all[i])
	}
	return picked
}
