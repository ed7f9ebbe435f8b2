package rowbinary

import (
	"errors"
	"fmt"
	"io"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// rowReader gathers rows into batches.
type rowReader struct {
	dialect
	src     *stream.Source
	columns []typemap.Column
	parts   stream.Parts
	rows    int64
}

func newRowReader(src io.Reader, d dialect) (r *rowReader, err error) {
	if !d.types && d.Structure == nil {
		return nil, fmt.Errorf("%s does not hold its types; give its structure with %w",
			d.RowFormat, typemap.Hint{Option: "WithStructure"})
	}
	r = &rowReader{dialect: d, src: d.NewSource(wire.NewInput(src))}
	r.columns, err = r.readHeader()
	if err != nil {
		located := wire.Locate(err)
		located.Offset, located.Err = r.src.Offset(), stream.Truncated(located.Err)
		r.src.Stop()
		return nil, r.src.Explain(located, d.RowFormat)
	}
	r.parts = stream.Parts{Config: d.config, Source: r.src, Read: r.read, NewDecoding: r.newDecoding}
	r.parts.Decoding, err = r.newDecoding()
	if err != nil {
		r.src.Stop()
		return nil, err
	}
	return r, nil
}

func (r *rowReader) newDecoding() (*stream.Decoding, error) {
	decoding, err := r.NewDecoding(r.columns)
	if err != nil {
		return nil, err
	}
	cells := decoding.Layouts
	if r.defaults {
		read := make([]bool, len(cells))
		for _, i := range decoding.Chosen {
			read[i] = true
		}
		for i := range cells {
			cells[i] = layout.WithDefaultFlag(cells[i], r.DefaultAsNull || !read[i])
		}
	}
	if r.defaults && r.DefaultAsNull {
		decoding.AllowNulls()
	}
	decoding.Row = layout.NewRows(cells)
	return decoding, nil
}

func (r *rowReader) readHeader() ([]typemap.Column, error) {
	if end, _ := r.src.AtEnd(); !r.names || end && r.Structure != nil {
		return convert.FlattenNested(r.Structure), nil
	}
	return r.src.Header(r.types, r.Layout.BinaryTypes)
}

func (r *rowReader) read(d *stream.Decoding) (stream.Part, error) {
	var count int
	rows, err := r.src.Do(&r.src.Owner, func() (_ *column.Column, err error) {
		count, err = r.gather(d.Row, &layout.Scanner{Budget: r.src.Budget})
		if count == 0 || err != nil {
			return nil, err
		}
		return d.Row.Flush(r.src.Arena), nil
	})
	part := stream.Part{Rows: rows, First: r.rows}
	r.rows += int64(count)
	return part, err
}

// gather scans the rows of one batch. A row that the window cuts off is undone, and scanned again from a longer one.
func (r *rowReader) gather(row *layout.Rows, s *layout.Scanner) (count int, err error) {
	start := r.src.Offset()
	batchRows, batchBytes := r.BatchSize()
	for {
		s.Src = r.src.Window()
		if at, _, message := wire.CutTrailer(s.Src); at >= 0 { // its bytes could pass for rows
			return 0, &wire.TrailerError{Message: message}
		}
		p, filler, room := 0, s.Filler, batchBytes-int(r.src.Offset()-start)
		for p < len(s.Src) && count < batchRows && p+filler < room {
			n, end := row.ScanTile(s, p, batchRows-count, room-filler, count)
			if n == 0 {
				n, end = 1, row.Scan(s, p, 1)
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
		case count == batchRows || p+filler >= room:
			return count, nil
		case p == len(s.Src):
			if end, err := r.src.AtEnd(); end || err != nil {
				return count, err
			}
		case s.Err != io.ErrUnexpectedEOF: //nolint:errorlint // the scanner's own
			return 0, r.locate(s, s.Err, count, s.At-p)
		default:
			row.Truncate(count)
			s.Filler = filler
			if err := r.src.Double(); err != nil {
				return 0, r.locate(s, stream.Truncated(err), count, len(r.src.Window()))
			}
		}
	}
}

func (r *rowReader) locate(s *layout.Scanner, err error, count, offset int) error {
	located := &typemap.Error{
		Row: r.rows + int64(count) + 1, Column: r.columns[s.Field].Name,
		Offset: r.src.Offset() + int64(offset), Err: err,
	}
	if r.rows == 0 {
		return r.src.Explain(located, r.RowFormat)
	}
	return located
}
