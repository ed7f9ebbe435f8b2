package rowbinary

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Reader is an array.RecordReader of RowBinary rows. It also has All, an iterator over the batches.
type Reader struct{ *batchReader }

type batchReader = column.Reader

// NewReader returns a Reader of src. It reads the header, if the format has one.
func NewReader(src io.Reader, options ...Option) (*Reader, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	if !c.types && c.Structure == nil {
		return nil, fmt.Errorf("%s does not hold its types; give its structure (--structure in ch2parquet)", c.format)
	}
	r := &rowReader{config: c, src: c.NewSource(wire.NewInput(src))}
	if r.columns, err = r.readHeader(); err != nil {
		located := wire.Locate(err)
		located.Offset, located.Err = r.src.Offset(), stream.Truncated(located.Err)
		return nil, r.src.Explain(located, string(c.format))
	}
	if r.columns, err = c.Agree(r.columns); err != nil {
		return nil, err
	}
	decoder, cells, err := c.NewDecoder(r.columns)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(cells) && c.defaults; i++ {
		cells[i] = layout.WithDefaultFlag(cells[i], c.defaultAsNull)
	}
	if c.defaults && c.defaultAsNull {
		decoder.AllowNulls()
	}
	r.decoder, r.row = decoder, layout.NewRows(cells)
	return &Reader{column.NewReader(decoder.Schema(), r.next, nil)}, nil
}

type rowReader struct {
	*config
	src     *stream.Source
	columns []typemap.Column
	decoder *convert.Decoder
	row     *layout.Rows
	rows    int64
}

func (r *rowReader) readHeader() ([]typemap.Column, error) {
	if end, _ := r.src.AtEnd(); !r.names || end && r.Structure != nil {
		return r.Structure, nil
	}
	return r.src.Header(r.types, r.Layout.BinaryTypes)
}

func (r *rowReader) next() ([]arrow.RecordBatch, error) {
	arena := r.src.Arena
	defer arena.Release()
	count, err := r.gather(&layout.Scanner{Budget: r.src.Budget})
	if count == 0 || err != nil {
		return nil, err
	}
	r.rows += int64(count)
	return r.decoder.Decode(arena, r.row.Flush(arena), r.rows-int64(count))
}

// gather scans the rows of one batch. A row that the window cuts off is undone, and scanned again from a longer one.
func (r *rowReader) gather(s *layout.Scanner) (count int, err error) {
	start := r.src.Offset()
	for {
		s.Src = r.src.Window()
		if at, _, message := wire.CutTrailer(s.Src); at >= 0 { // its bytes could pass for rows
			return 0, &wire.TrailerError{Message: message}
		}
		p, filler, room := 0, s.Filler, r.batchBytes-int(r.src.Offset()-start)
		for p < len(s.Src) && count < r.batchRows && p+filler < room {
			n, end := r.row.ScanTile(s, p, r.batchRows-count, room-filler, count)
			if n == 0 {
				n, end = 1, r.row.Scan(s, p, 1)
			}
			if end == p {
				return 0, errors.New("rows of this structure have no bytes, yet the input goes on")
			} else if end < 0 {
				break
			}
			p, filler, count = end, s.Filler, count+n
		}
		r.src.Skip(p)

		switch {
		case count == r.batchRows || p+filler >= room:
			return count, nil
		case p == len(s.Src):
			if end, err := r.src.AtEnd(); end || err != nil {
				return count, err
			}
		case s.Err != io.ErrUnexpectedEOF: //nolint:errorlint // the scanner's own
			return 0, r.locate(s, s.Err, count, s.At-p)
		default:
			r.row.Truncate(count)
			s.Filler = filler
			if err := r.src.Double(); err != nil {
				return 0, r.locate(s, stream.Truncated(err), count, len(r.src.Window()))
			}
		}
	}
}

func (r *rowReader) locate(s *layout.Scanner, err error, count, offset int) error {
	located := &typemap.Error{Row: r.rows + int64(count) + 1, Column: r.columns[s.Field].Name, Offset: r.src.Offset() + int64(offset), Err: err}
	if r.rows == 0 {
		return r.src.Explain(located, string(r.format))
	}
	return located
}
