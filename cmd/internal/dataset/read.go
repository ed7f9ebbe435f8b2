package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/typemap"
)

// Files returns the files of a dataset, with their partition columns put back.
// Without a manifest, they are all files with a known extension, and those columns are text.
func Files(ctx context.Context, s store.Store, location string) ([]formats.File, error) {
	names, columns, err := listFiles(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	files := make([]formats.File, len(names))
	for i, name := range names {
		files[i] = formats.File{Name: location + name, Open: func() (io.ReadCloser, error) { return s.Open(ctx, name) }}
		if keys, values := partitionOf(name); keys != nil {
			files[i].Extend = func(src array.RecordReader) (array.RecordReader, error) { return extend(src, columns, keys, values) }
		}
	}
	return files, nil
}

func listFiles(ctx context.Context, s store.Store) (names []string, _ []columnRecord, _ error) {
	all, err := generations(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	for _, g := range slices.Backward(all) {
		if !g.complete() {
			continue
		}
		units, err := g.units(ctx)
		for _, unit := range units {
			names = append(names, unit.Files...)
		}
		if slices.ContainsFunc(names, func(name string) bool { return !filepath.IsLocal(name) }) {
			err = errors.New("the manifest names a file outside the dataset")
		} else if names == nil {
			names = []string{g.emptyName()}
		}
		return names, g.Columns, err
	}
	if len(all) > 0 {
		return nil, nil, errors.New("the export there is not complete; finish it with --resume")
	}
	names, err = s.List(ctx, "")
	names = slices.DeleteFunc(names, func(name string) bool { format, _ := formats.Detect(name); return format == "" || !isVisible(name) })
	if err == nil && len(names) == 0 {
		err = errors.New("there are no files of a known format")
	}
	slices.Sort(names)
	return names, nil, err
}

// constant is a partition column of one file.
type constant struct {
	position int
	field    arrow.Field
	t        *typemap.Type
	value    arrow.Array
}

func extend(src array.RecordReader, columns []columnRecord, keys []string, values []*string) (array.RecordReader, error) {
	var constants []constant
	for i, key := range keys {
		if src.Schema().HasField(key) {
			continue // some writers keep the column in the file too
		}
		record, position := columnRecord{Name: key, Type: "Nullable(String)"}, src.Schema().NumFields()+len(constants)
		if at := slices.IndexFunc(columns, func(c columnRecord) bool { return c.Name == key }); at >= 0 {
			record, position = columns[at], at
		}
		c, err := parseConstant(record, values[i])
		if err != nil {
			return nil, err
		}
		c.position = position
		constants = append(constants, c)
	}
	slices.SortFunc(constants, func(a, b constant) int { return a.position - b.position })

	fields := src.Schema().Fields()
	for i := range constants {
		c := &constants[i]
		c.position = min(c.position, len(fields))
		fields = slices.Insert(fields, c.position, c.field)
	}
	schema := arrow.NewSchema(fields, nil)
	return column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		if !src.Next() {
			return nil, src.Err()
		}
		return withConstants(schema, src.RecordBatch(), constants)
	}, nil), nil
}

func withConstants(schema *arrow.Schema, batch arrow.RecordBatch, constants []constant) ([]arrow.RecordBatch, error) {
	var a column.Owner
	defer a.Release()
	arrays, zeros := slices.Clone(batch.Columns()), make([]int32, batch.NumRows())
	for _, c := range constants {
		repeated, err := a.Make(func(a *column.Arena) *column.Column { return a.Take(a.Import(c.value.Data(), 0, 1), zeros) })
		if err != nil {
			return nil, err
		}
		values, err := a.Export(c.field, repeated)
		if err != nil {
			return nil, err
		}
		defer values.Release()
		arrays = slices.Insert(arrays, c.position, values)
	}
	return []arrow.RecordBatch{array.NewRecordBatch(schema, arrays, batch.NumRows())}, nil
}

// parseConstant casts the text of a path to the type and form that the column had.
func parseConstant(record columnRecord, value *string) (c constant, err error) {
	if c.t, err = typemap.Parse(record.Type); err != nil {
		return c, err
	}
	text := arrow.Field{Name: record.Name, Type: arrow.BinaryTypes.Binary, Nullable: true, Metadata: arrow.MetadataFrom(record.Metadata)}
	builder := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	switch {
	case value == nil:
		builder.AppendNull()
	case strings.HasPrefix(record.Arrow, "timestamp") || strings.HasPrefix(record.Arrow, "dictionary<values=timestamp"):
		builder.AppendString(*value + "Z")
	default:
		builder.AppendString(*value)
	}
	schema := arrow.NewSchema([]arrow.Field{text}, nil)
	one, err := array.NewRecordReader(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, []arrow.Array{builder.NewArray()}, 1)})
	if err != nil {
		return c, err
	}
	cast, err := arrowconv.Recast(one, []typemap.Column{{Name: record.Name, Type: c.t}}, typemap.Mapping{}, memory.DefaultAllocator)
	if err != nil {
		return c, err
	}
	if !cast.Next() {
		return c, cast.Err()
	}
	c.field, c.value = cast.Schema().Field(0), cast.RecordBatch().Column(0)
	return c, nil
}
