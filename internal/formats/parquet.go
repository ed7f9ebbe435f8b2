package formats

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
)

const (
	// ownWriter starts the name of parquetconv in a file, and ownVersion is the version of its stored forms.
	ownWriter  = "charrow version "
	ownVersion = "1"

	parquetBatchRows  = 1 << 16
	parquetBatchBytes = 32 << 20
)

// parquetReader makes batches of a file whose footer parquet-go reads.
type parquetReader struct {
	file    *parquet.File
	schema  *arrow.Schema
	columns []*parquetNode
	leaves  []*parquetLeaf

	group int
	data  []byte // of the group, which takes one request on S3
	left  int64  // rows of the group
	step  int64
}

// readParquet also reports whether parquetconv wrote the file.
func readParquet(src randomAccess, options parquetOptions) (array.RecordReader, bool, error) {
	size, err := src.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, false, err
	}
	r := &parquetReader{}
	if r.file, err = guarded(func() (*parquet.File, error) {
		return parquet.OpenFile(src, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	}); err != nil {
		return nil, false, fmt.Errorf("the input is not a whole Parquet file: %w", err)
	}
	version, own := strings.CutPrefix(r.file.Metadata().CreatedBy, ownWriter)
	if own && version != ownVersion {
		return nil, false, fmt.Errorf("the file has the stored forms of version %.20q; read it with a later release", version)
	}
	if r.schema, err = guarded(func() (*arrow.Schema, error) { return r.plan(options) }); err != nil {
		return nil, false, err
	}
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
		r.closeGroup()
	})
}

// inParallel calls do with each index below n, on every core.
func inParallel(n int, do func(i int) error) error {
	var tasks errgroup.Group
	tasks.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		tasks.Go(func() error {
			_, err := guarded(func() (any, error) { return nil, do(i) })
			return err
		})
	}
	return tasks.Wait()
}

func (r *parquetReader) closeGroup() {
	for _, leaf := range r.leaves {
		leaf.close()
	}
	column.Recycler.Free(r.data)
	r.data = nil
}

// load reads a row group, and returns each of its column chunks.
func (r *parquetReader) load(group *format.RowGroup) ([][]byte, error) {
	starts := make([]int64, len(group.Columns))
	first, last := r.file.Size(), int64(0)
	for i := range starts {
		chunk := &group.Columns[i].MetaData
		// Some writers leave rubbish for the offset of a dictionary that they lack.
		if starts[i] = chunk.DataPageOffset; chunk.DictionaryPageOffset > 0 && (chunk.DictionaryPageOffset < starts[i] || starts[i] == 0) {
			starts[i] = chunk.DictionaryPageOffset
		}
		if starts[i] < 0 || chunk.TotalCompressedSize < 0 || chunk.TotalCompressedSize > r.file.Size()-starts[i] {
			return nil, errors.New("a column lies outside the file")
		}
		first, last = min(first, starts[i]), max(last, starts[i]+chunk.TotalCompressedSize)
	}
	r.data = column.Recycler.Allocate(int(last - first))
	if n, err := r.file.ReadAt(r.data, first); n < len(r.data) {
		return nil, err
	}
	chunks := make([][]byte, len(starts))
	for i, start := range starts {
		chunks[i] = r.data[start-first:][:group.Columns[i].MetaData.TotalCompressedSize]
	}
	return chunks, nil
}

func (r *parquetReader) openGroup() error {
	r.closeGroup()
	group := &r.file.Metadata().RowGroups[r.group]
	if r.group, r.left = r.group+1, group.NumRows; r.left <= 0 {
		return nil
	}
	chunks, err := r.load(group)
	if err != nil {
		return err
	}
	if err := inParallel(len(r.leaves), func(i int) error {
		meta := &group.Columns[i].MetaData
		if err := r.leaves[i].open(chunks[i], meta.Codec); err != nil {
			return wire.InColumn(strings.Join(meta.PathInSchema, "."), err)
		}
		return nil
	}); err != nil {
		return err
	}
	size := float64(max(group.TotalByteSize, 0))
	for i, leaf := range r.leaves {
		size += float64(max(group.Columns[i].MetaData.NumValues, 0)) * leaf.valueSize()
	}
	r.step = int64(min(parquetBatchRows, 1+parquetBatchBytes/(1+size/float64(r.left))))
	return nil
}

func (r *parquetReader) next() ([]arrow.RecordBatch, error) {
	for r.left <= 0 {
		if r.group == len(r.file.RowGroups()) {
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
	if err := inParallel(len(r.columns), func(i int) (err error) {
		if arrays[i], err = r.columns[i].readArray(int(rows)); err != nil {
			return wire.InColumn(r.columns[i].Name, err)
		}
		return nil
	}); err != nil {
		return nil, fmt.Errorf("row group %d: %w", r.group, err)
	}
	return []arrow.RecordBatch{array.NewRecordBatch(r.schema, arrays, rows)}, nil
}
