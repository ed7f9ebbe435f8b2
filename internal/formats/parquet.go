package formats

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/column"
)

const (
	arrowSchemaKey = "ARROW:schema"
	// ownWriter starts the name of parquetconv in a file, and ownVersion is the version of its stored forms.
	ownWriter  = "charrow version "
	ownVersion = "1"

	parquetBatchRows  = 1 << 16
	parquetBatchBytes = 32 << 20
)

// parquetReader reads with pqarrow, but applies a file's Arrow schema itself: pqarrow fails on its durations.
type parquetReader struct {
	cache  *groupCache
	file   *pqarrow.FileReader
	schema *arrow.Schema

	group   int
	left    int64 // rows of the group
	step    int64
	columns []*pqarrow.ColumnReader
	stored  *arrow.Schema
}

// readParquet also reports whether parquetconv wrote the file.
func readParquet(src randomAccess) (array.RecordReader, bool, error) {
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, 64<<10
	cache := &groupCache{randomAccess: src}
	f, err := guarded(func() (*file.Reader, error) { return file.NewParquetReader(cache, file.WithReadProps(properties)) })
	if err != nil {
		return nil, false, fmt.Errorf("the input is not a whole Parquet file: %w", err)
	}
	version, own := strings.CutPrefix(f.MetaData().GetCreatedBy(), ownWriter)
	if own && version != ownVersion {
		return nil, false, fmt.Errorf("the file has the stored forms of version %.20q; read it with a later release", version)
	}
	r, err := guarded(func() (*parquetReader, error) { return newParquetReader(f) })
	if err != nil {
		return nil, false, err
	}
	r.cache = cache
	return r.readAhead(), own, nil
}

// readAhead decodes each batch while the one before it is used.
func (r *parquetReader) readAhead() array.RecordReader {
	var (
		reading errgroup.Group
		ahead   []arrow.RecordBatch
	)
	read := func() (err error) {
		ahead, err = guarded(r.next)
		return err
	}
	start := sync.OnceFunc(func() { reading.Go(read) })
	return column.NewReader(r.schema, func() ([]arrow.RecordBatch, error) {
		start()
		err := reading.Wait()
		batches := ahead
		if ahead = nil; batches != nil {
			reading.Go(read)
		}
		return batches, err
	}, func() {
		_ = reading.Wait() // nobody wants that batch
		for _, batch := range ahead {
			batch.Release()
		}
		r.releaseColumns()
	})
}

func newParquetReader(f *file.Reader) (*parquetReader, error) {
	metadata := map[string]string{}
	for _, pair := range f.MetaData().KeyValueMetadata() {
		metadata[pair.Key] = pair.GetValue()
	}
	hints := describedFields(metadata[arrowSchemaKey])
	delete(metadata, arrowSchemaKey)
	f.MetaData().FileMetaData.KeyValueMetadata = nil

	root := f.MetaData().Schema.Root()
	if len(hints) != root.NumFields() {
		hints = make([]arrow.Field, root.NumFields())
	}
	var properties pqarrow.ArrowReadProperties
	for i, hint := range hints {
		if leaf := f.MetaData().Schema.ColumnIndexByNode(root.Field(i)); leaf >= 0 && hint.Type != nil && hint.Type.ID() == arrow.DICTIONARY {
			properties.SetReadDict(leaf, true)
		}
	}
	reader, err := pqarrow.NewFileReader(f, properties, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, len(hints))
	labeller := labeller{schema: f.MetaData().Schema}
	for i, stored := range reader.Manifest.Fields {
		fields[i] = labeller.label(*stored.Field, hints[i].Type)
		fields[i].Metadata = hints[i].Metadata
	}
	kept := arrow.MetadataFrom(metadata)
	return &parquetReader{file: reader, schema: arrow.NewSchema(fields, &kept)}, nil
}

// describedFields returns nil for a schema that cannot be read, as it is only a hint.
func describedFields(encoded string) []arrow.Field {
	message, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	r, err := guarded(func() (*ipc.Reader, error) { return ipc.NewReader(bytes.NewReader(message)) })
	if err != nil {
		return nil
	}
	defer r.Release()
	return r.Schema().Fields()
}

// labeller gives pqarrow's types the meanings that it drops. It meets the file's leaves in order.
type labeller struct {
	schema *schema.Schema
	leaf   int
}

func (l *labeller) label(field arrow.Field, hint arrow.DataType) arrow.Field {
	field.Metadata = arrow.Metadata{}
	nested, ok := column.Storage(field.Type).(arrow.NestedType)
	if !ok {
		field.Type = labelLeaf(field.Type, hint, l.schema.Column(l.leaf).LogicalType())
		l.leaf++
		return field
	}
	fields := nested.Fields()
	hints := make([]arrow.Field, len(fields))
	if described, ok := column.Storage(hint).(arrow.NestedType); ok && described.NumFields() == len(fields) {
		hints = described.Fields()
	}
	for i := range fields {
		fields[i] = l.label(fields[i], hints[i].Type)
	}
	switch nested.ID() {
	case arrow.STRUCT:
		field.Type = arrow.StructOf(fields...)
	case arrow.MAP:
		entry := fields[0].Type.(*arrow.StructType)
		field.Type = arrow.MapOfFields(arrow.Field{Type: entry.Field(0).Type}, entry.Field(1))
	default:
		field.Type = arrow.ListOfField(fields[0])
	}
	return field
}

func labelLeaf(dt, hint arrow.DataType, logical schema.LogicalType) arrow.DataType {
	if dictionary, ok := hint.(*arrow.DictionaryType); ok {
		hint = dictionary.ValueType
	}
	switch hint := hint.(type) {
	case *arrow.DurationType:
		if dt.ID() == arrow.INT64 {
			return hint
		}
	case *arrow.TimestampType:
		if stored, ok := dt.(*arrow.TimestampType); ok {
			return &arrow.TimestampType{Unit: stored.Unit, TimeZone: hint.TimeZone}
		}
	}
	switch logical := logical.(type) {
	case schema.JSONLogicalType:
		json, _ := extensions.NewJSONType(arrow.BinaryTypes.String) // the storage is valid
		return json
	case schema.EnumLogicalType:
		return arrow.BinaryTypes.String
	case schema.TimestampLogicalType:
		if !logical.IsAdjustedToUTC() {
			return &arrow.TimestampType{Unit: dt.(*arrow.TimestampType).Unit}
		}
	}
	return dt
}

func (r *parquetReader) releaseColumns() {
	for _, c := range r.columns {
		c.Release()
	}
	r.columns = nil
}

func (r *parquetReader) openGroup() (err error) {
	r.releaseColumns()
	meta := r.file.ParquetReader().MetaData()
	leaves := make([]int, meta.Schema.NumColumns())
	for i := range leaves {
		leaves[i] = i
	}
	group := meta.RowGroup(r.group)
	r.left = group.NumRows()
	r.step = min(parquetBatchRows, 1+parquetBatchBytes/(1+max(group.TotalByteSize(), 0)/max(r.left, 1)))
	if r.group++; r.left <= 0 {
		return nil
	}
	if err = r.cache.load(group); err == nil {
		r.columns, r.stored, err = r.file.GetFieldReaders(context.Background(), leaves, []int{r.group - 1})
	}
	return err
}

func (r *parquetReader) next() ([]arrow.RecordBatch, error) {
	for r.left <= 0 {
		if r.group == r.file.ParquetReader().NumRowGroups() {
			return nil, nil
		}
		if err := r.openGroup(); err != nil {
			return nil, fmt.Errorf("row group %d: %w", r.group, err)
		}
	}
	rows := min(r.left, r.step)
	r.left -= rows
	arrays := make([]arrow.Array, len(r.columns))
	defer func() {
		for _, values := range slices.DeleteFunc(arrays, func(a arrow.Array) bool { return a == nil }) {
			values.Release()
		}
	}()
	var tasks errgroup.Group
	tasks.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range r.columns {
		tasks.Go(func() (err error) {
			if arrays[i], err = guarded(func() (arrow.Array, error) { return readColumn(c, rows) }); err != nil {
				return fmt.Errorf("row group %d, column %q: %w", r.group, r.schema.Field(i).Name, err)
			}
			return nil
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	stored := array.NewRecordBatch(r.stored, arrays, rows)
	defer stored.Release()
	return relabel(stored, r.schema)
}

func readColumn(c *pqarrow.ColumnReader, rows int64) (arrow.Array, error) {
	chunks, err := c.NextBatch(rows)
	if err != nil {
		return nil, err
	}
	defer chunks.Release()
	if int64(chunks.Len()) != rows {
		return nil, io.ErrUnexpectedEOF
	}
	if len(chunks.Chunks()) > 1 {
		return array.Concatenate(chunks.Chunks(), memory.DefaultAllocator)
	}
	chunks.Chunk(0).Retain()
	return chunks.Chunk(0), nil
}
