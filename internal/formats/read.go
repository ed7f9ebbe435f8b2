package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

// Dialect is what may differ between two files of one of ClickHouse's formats.
type Dialect struct {
	Format       Format      // by default from the name
	Compression  Compression // by default from the name
	BinaryTypes  bool
	JSONAsString bool
}

func (d Dialect) of(name string, otherwise Format) Dialect {
	format, compression := Detect(name)
	d.Format, d.Compression = cmp.Or(d.Format, format, otherwise), cmp.Or(d.Compression, compression, Uncompressed)
	return d
}

// ReadOptions say how to read an input, and in which forms its columns are wanted.
type ReadOptions struct {
	Dialect
	// Structure describes ClickHouse's formats, and is what the others are cast to.
	Structure     []typemap.Column
	Revision      int
	DefaultAsNull bool
	Limits        typemap.Limits
	Zone          string
	// Overrides are the user's. Preferred apply beneath them, where the input has ClickHouse's types.
	Overrides, Preferred []typemap.Override
	// KeepStored leaves Parquet's stored forms as they are, for a writer that is given Source.Columns.
	KeepStored bool
	TempDir    string
	BatchBytes int // of RowBinary; 0 for its default
}

// Source is the batches of an input. Their memory is recycled when they are released.
type Source struct {
	array.RecordReader
	// Columns are the types to write the batches with, if their schema does not say.
	Columns []typemap.Column
}

// File is an input. One that is also an io.ReaderAt and an io.Seeker can be read in any order.
type File struct {
	Name string
	Open func() (io.ReadCloser, error)
	// Extend, if it is set, adds the columns that the file's place in a dataset stands for.
	Extend func(*Source) (*Source, error)
}

// Read returns the batches of several files with one schema, one after another.
func Read(files []File, options ReadOptions) (*Source, error) {
	var err error
	if options.Limits, err = options.Limits.WithDefaults(); err != nil {
		return nil, err
	}
	c := &chain{files: files, options: options}
	if err := c.advance(); err != nil {
		return nil, err
	}
	if c.current == nil {
		return nil, fmt.Errorf("%s: %w", files[0].Name, native.ErrEmpty)
	}
	c.schema, c.first = c.current.Schema(), c.name
	return &Source{column.NewReader(c.schema, c.next, c.close), c.current.Columns}, nil
}

type chain struct {
	files       []File
	options     ReadOptions
	schema      *arrow.Schema
	first, name string
	current     *Source
	closers     []func()
}

func (c *chain) close() {
	for _, closer := range slices.Backward(c.closers) {
		closer()
	}
	c.current, c.closers = nil, nil
}

// advance opens the next file that is not an empty dump, if there is one.
func (c *chain) advance() (err error) {
	for c.close(); len(c.files) > 0; c.close() {
		file := c.files[0]
		c.files, c.name = c.files[1:], file.Name
		if c.current, err = c.open(file); err == nil && file.Extend != nil {
			if c.current, err = file.Extend(c.current); err == nil {
				c.closers = append(c.closers, c.current.Release)
			}
		}
		if err == nil {
			return nil
		} else if !errors.Is(err, native.ErrEmpty) {
			c.close()
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return nil
}

func (c *chain) next() ([]arrow.RecordBatch, error) {
	for c.current != nil {
		if c.current.Next() {
			batch := c.current.RecordBatch()
			return []arrow.RecordBatch{array.NewRecordBatch(c.schema, batch.Columns(), batch.NumRows())}, nil
		}
		if err := c.current.Err(); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		if err := c.advance(); err != nil {
			return nil, err
		}
		if c.current != nil {
			if err := SameSchema(c.schema, c.current.Schema()); err != nil {
				return nil, fmt.Errorf("%s differs from %s: %w", c.name, c.first, err)
			}
		}
	}
	return nil, nil
}

// SameSchema compares names, Arrow types and ClickHouse types.
func SameSchema(want, got *arrow.Schema) error {
	if want.NumFields() != got.NumFields() {
		return fmt.Errorf("it has %d columns, not %d", got.NumFields(), want.NumFields())
	}
	describe := func(field arrow.Field) string {
		if origin, ok := typemap.OriginOf(field); ok {
			return fmt.Sprintf("%q %s (%s)", field.Name, origin.Type, field.Type)
		}
		return fmt.Sprintf("%q %s, nullable: %t", field.Name, field.Type, field.Nullable)
	}
	for i, field := range want.Fields() {
		if w, g := describe(field), describe(got.Field(i)); w != g || !arrow.TypeEqual(field.Type, got.Field(i).Type) {
			return fmt.Errorf("column %d is %s, not %s", i+1, g, w)
		}
	}
	return nil
}

func (c *chain) closeLater(closer io.Closer) {
	c.closers = append(c.closers, func() { _ = closer.Close() })
}

func (c *chain) open(file File) (*Source, error) {
	o := c.options
	o.Dialect = o.of(file.Name, Native)
	raw, err := file.Open()
	if err != nil {
		return nil, err
	}
	c.closeLater(raw)
	src, err := o.Compression.decompress(raw)
	if err != nil {
		return nil, err
	}
	if closer, ok := src.(io.Closer); ok {
		c.closeLater(closer)
	}

	var reader array.RecordReader
	var own bool
	switch o.Format {
	case Native:
		reader, err = native.NewReader(src, o.native()...)
	case ArrowStream:
		reader, err = readArrowStream(src, o.Limits)
	case Arrow, Parquet:
		var whole randomAccess
		if whole, err = c.randomAccess(raw, src, o); err == nil && o.Format == Arrow {
			reader, err = readArrowFile(whole)
		} else if err == nil {
			reader, own, err = readParquet(whole, parquetOptions{filler: o.Limits.Filler, narrowDecimals: o.KeepStored, checkText: o.Preferred == nil && o.Overrides == nil})
		}
	default:
		reader, err = rowbinary.NewReader(src, o.rowBinary()...)
	}
	if err != nil {
		return nil, err
	}
	c.closers = append(c.closers, reader.Release)
	if o.Format.IsClickHouse() {
		return &Source{RecordReader: reader}, nil
	}
	source, err := o.recast(reader, own)
	if err == nil && source.RecordReader != reader {
		c.closers = append(c.closers, source.Release)
	}
	return source, err
}

type randomAccess interface {
	io.ReadSeeker
	io.ReaderAt
}

// randomAccess copies a pipe or a compressed file to a temporary one.
func (c *chain) randomAccess(raw, src io.Reader, o ReadOptions) (randomAccess, error) {
	if whole, ok := raw.(randomAccess); ok && !o.Compression.isCodec() {
		if _, err := whole.Seek(0, io.SeekCurrent); err == nil {
			return whole, nil
		}
	}
	spool, err := store.NewScratchFile(o.TempDir)
	if err != nil {
		return nil, err
	}
	c.closeLater(spool)
	_, err = io.Copy(spool, src)
	return spool, err
}

// recast gives batches from Arrow or Parquet the types and forms that were asked for.
// own means that they are in the forms that parquetconv stores.
func (o ReadOptions) recast(reader array.RecordReader, own bool) (*Source, error) {
	asked := len(o.Overrides) > 0 || o.Structure != nil
	if !own && !asked {
		return &Source{RecordReader: reader}, nil
	}
	keep := o.KeepStored && len(o.Overrides) == 0
	columns := make([]typemap.Column, reader.Schema().NumFields())
	for i, field := range reader.Schema().Fields() {
		columns[i].Name = field.Name
		var err error
		if j := slices.IndexFunc(o.Structure, func(c typemap.Column) bool { return c.Name == field.Name }); j >= 0 {
			columns[i] = o.Structure[j]
		} else if o.Structure != nil {
			err = errors.New("the structure has no such column")
		} else if origin, ok := typemap.OriginOf(field); ok && own {
			columns[i].Type = origin.Type
		} else if asked || keep {
			columns[i].Type, err = typemap.Infer(field)
		}
		if err != nil {
			return nil, wire.InColumn(field.Name, err)
		}
	}
	if keep && o.Structure != nil {
		return &Source{reader, o.Structure}, nil
	} else if keep {
		return &Source{reader, columns}, nil
	}
	recast, err := arrowconv.Recast(reader, columns, typemap.Mapping{Overrides: o.Overrides, Zone: o.Zone}, nil)
	return &Source{RecordReader: recast}, err
}

// NativeOptions returns the options that shape batches, wherever the blocks come from.
func (o ReadOptions) NativeOptions() []native.Option {
	return []native.Option{native.WithReuse(), native.WithOverrides(slices.Concat(o.Preferred, o.Overrides)...), native.WithLimits(o.Limits)}
}

func (o ReadOptions) native() []native.Option {
	return slices.Concat(o.NativeOptions(), o.Dialect.native(),
		[]native.Option{native.WithStructure(o.Structure), native.WithRevision(o.Revision), native.WithTimeZone(o.Zone)})
}

func (o ReadOptions) rowBinary() []rowbinary.Option {
	options := append(o.Dialect.rowBinary(), rowbinary.WithReuse(), rowbinary.WithOverrides(slices.Concat(o.Preferred, o.Overrides)...),
		rowbinary.WithLimits(o.Limits), rowbinary.WithStructure(o.Structure), rowbinary.WithTimeZone(o.Zone))
	options = appendIf(options, o.BatchBytes > 0, rowbinary.WithBatchSize(1<<16, o.BatchBytes))
	return appendIf(options, o.DefaultAsNull, rowbinary.WithDefaultAsNull())
}

func appendIf[T any](list []T, wanted bool, item T) []T {
	if wanted {
		return append(list, item)
	}
	return list
}

func (d Dialect) native() []native.Option {
	options := appendIf(nil, d.Compression == Frames, native.WithFrames(native.LZ4))
	return appendIf(appendIf(options, d.BinaryTypes, native.WithBinaryTypes()), d.JSONAsString, native.WithJSONAsString())
}

func (d Dialect) rowBinary() []rowbinary.Option {
	options := appendIf([]rowbinary.Option{rowbinary.WithFormat(rowbinary.Format(d.Format))}, d.Compression == Frames, rowbinary.WithFrames(rowbinary.LZ4))
	return appendIf(appendIf(options, d.BinaryTypes, rowbinary.WithBinaryTypes()), d.JSONAsString, rowbinary.WithJSONAsString())
}
