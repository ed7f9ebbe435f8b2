package lakehouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/lake"
	"github.com/ch-arrow/charrow/internal/parquetfile"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/typemap"
)

// wanted is a column to read.
type wanted struct {
	field iceberg.NestedField
	name  string
	// origin has no Type for a column that we did not write.
	origin typemap.Origin
}

// input returns a data file, without its deleted rows. It has the wanted columns, but for any that were added after
// we wrote it.
func (v *view) input(ctx context.Context, task table.FileScanTask, columns []wanted) formats.File {
	file := formats.File{Name: task.File.FilePath()}
	file.Open = func() (io.ReadCloser, error) { return v.open(ctx, task.File) }
	file.Extend = func(config stream.Config, open lake.Opener) (array.RecordReader, error) {
		outline, err := v.outline(ctx, task.File)
		if err != nil {
			return nil, err
		}
		inFile := map[int]parquetfile.Field{}
		for _, field := range outline.Columns {
			inFile[field.ID] = field
		}
		columns := slices.Clone(columns)
		isAbsent := func(c wanted) bool { return inFile[c.field.ID].ID == 0 }
		isOurs := outline.Own && v.isOurs(task)
		if isOurs && slices.ContainsFunc(columns, func(c wanted) bool { return !isAbsent(c) }) {
			columns = slices.DeleteFunc(columns, isAbsent)
		}

		names, isPlain := map[string]string{}, deletesOf(task) == nil
		config.Columns = nil
		for _, c := range columns {
			field := inFile[c.field.ID]
			isPlain = isPlain && hasFields(field, c.field, isOurs) && (isOurs || c.origin.Type == nil && !outline.Own)
			names[field.Name], config.Columns = c.name, append(config.Columns, c.name)
		}
		if isPlain {
			return lake.Renaming(open, names)(config)
		}
		return v.scanFile(ctx, task, columns, config)
	}
	return file
}

// hasFields reports whether a field of a file is one of the table, with the same fields in it under the same names.
// With orFewer, a struct may lack some.
func hasFields(inFile parquetfile.Field, field iceberg.NestedField, orFewer bool) bool {
	_, isStruct := field.Type.(*iceberg.StructType)
	inTable := fieldsIn(field.Type)
	for _, inner := range inFile.Fields {
		same := func(other iceberg.NestedField) bool {
			return hasFields(inner, other, orFewer) && (!isStruct || inner.Name == other.Name)
		}
		if !slices.ContainsFunc(inTable, same) {
			return false
		}
	}
	return inFile.ID == field.ID && (len(inFile.Fields) == len(inTable) || orFewer && isStruct)
}

func (v *view) open(ctx context.Context, described iceberg.DataFile) (openFile, error) {
	f, err := filesOf(ctx, v.Table)
	if err != nil {
		return openFile{}, err
	}
	opened, err := f.open(described.FilePath())
	if errors.Is(err, fs.ErrNotExist) {
		return openFile{}, damaged("it is missing")
	}
	return opened, err
}

// damageError is for files that are not as the table says. It counts as lake.ErrDamaged.
type damageError string

func (e damageError) Error() string      { return "the table is damaged: " + string(e) }
func (damageError) Is(target error) bool { return target == lake.ErrDamaged }

func damaged(how string, args ...any) error { return damageError(fmt.Sprintf(how, args...)) }

func (v *view) outline(ctx context.Context, described iceberg.DataFile) (outline parquetfile.Outline, _ error) {
	if format := (inCapitals{described}).FileFormat(); format != iceberg.ParquetFile {
		return outline, fmt.Errorf("it is %s, and only Parquet can be read; have an engine rewrite the table", format)
	}
	file, err := v.open(ctx, described)
	if err != nil {
		return outline, err
	}
	defer file.Close()
	outline, err = parquetfile.ReadOutline(file, file.entry.Size)
	if err == nil && outline.Rows != described.Count() {
		return outline, damaged("it has %d rows, not %d", outline.Rows, described.Count())
	}
	return outline, err
}

// scanFile reads with iceberg-go, which is slower than our reader, but applies deletes and follows every change of
// the schema.
func (v *view) scanFile(
	ctx context.Context, task table.FileScanTask, columns []wanted, config stream.Config,
) (array.RecordReader, error) {
	var selected []string
	for _, c := range columns {
		selected = append(selected, c.field.Name)
	}
	scan := v.Scan(append(slices.Clip(v.options), table.WithSelectedFields(selected...))...)
	schema, records, err := scan.ReadTasks(ctx, []table.FileScanTask{withCapitals(task)})
	if err != nil {
		return nil, err
	}
	shape, err := shapeOf(schema, columns, config)
	if err != nil {
		return nil, err
	}
	next, stop := iter.Pull2(records)
	return shape.Reader(column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		batch, err, more := next()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", task.File.FilePath(), err)
		}
		if !more {
			return nil, nil
		}
		return []arrow.RecordBatch{batch}, nil
	}, stop), config.Allocator()), nil
}

// shapeOf returns the way from columns in Iceberg's types to those that our reader would give.
func shapeOf(schema *arrow.Schema, columns []wanted, config stream.Config) (*convert.Shape, error) {
	fields := schema.Fields()
	for _, c := range columns {
		field := &fields[schema.FieldIndices(c.field.Name)[0]]
		*field = arrow.Field{Name: c.name, Type: field.Type, Nullable: field.Nullable}
		if c.origin.Type == nil {
			continue
		}
		origin := c.origin
		isNarrow := func(o typemap.Override) bool { return o.Form == "narrow" } // a file does not record it either
		origin.Overrides = slices.DeleteFunc(slices.Clone(origin.Overrides), isNarrow)
		source, err := origin.Mapping(c.name).Schema([]typemap.Column{{Name: c.name, Type: origin.Type}})
		if err != nil {
			return nil, err
		}
		stored, err := storedSchema(source)
		if err != nil {
			return nil, err
		}
		field.Type = withMeaning(field.Type, stored.Field(0).Type)
		*field = origin.Record(*field)
	}
	options := convert.ShapeOptions{Mapping: config.Mapping, Cast: config.CastOptions(), Raw: true, Stored: true}
	return convert.NewShape(arrow.NewSchema(fields, nil), options)
}

// withMeaning gives the numbers in dt back what Iceberg has no type for: that they are times, or always NULL.
func withMeaning(dt, stored arrow.DataType) arrow.DataType {
	inner, storedInner := storedFields(dt), storedFields(stored)
	for i := range inner {
		at := i
		if dt.ID() == arrow.STRUCT {
			at = slices.IndexFunc(storedInner, func(field arrow.Field) bool { return field.Name == inner[i].Name })
		}
		if at >= 0 && at < len(storedInner) {
			inner[i].Type = withMeaning(inner[i].Type, storedInner[at].Type)
		}
	}
	if dictionary, ok := stored.(*arrow.DictionaryType); ok {
		stored = dictionary.ValueType
	}
	switch id := dt.ID(); {
	case id == arrow.STRUCT:
		return arrow.StructOf(inner...)
	case id == arrow.MAP:
		return arrow.MapOfFields(inner[0], inner[1])
	case id == arrow.LIST:
		return arrow.ListOfField(inner[0])
	case id == arrow.INT64 && unitsOf(stored) != "", id == arrow.INT32 && stored.ID() == arrow.NULL:
		return stored
	}
	return dt
}

// countRows returns how many rows some files have that are not deleted.
func (v *view) countRows(ctx context.Context, tasks []table.FileScanTask) (rows int64, _ error) {
	for _, task := range tasks {
		if deletesOf(task) == nil {
			rows += task.File.Count()
			continue
		}
		first := v.schema.Field(0)
		src, err := v.scanFile(ctx, task, []wanted{{field: first, name: first.Name}}, stream.Config{})
		if err != nil {
			return 0, err
		}
		for src.Next() {
			rows += src.RecordBatch().NumRows()
		}
		err = src.Err()
		src.Release()
		if err != nil {
			return 0, err
		}
	}
	return rows, nil
}
