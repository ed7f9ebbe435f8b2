package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// parquetLeaf reads one column of a file, so many rows at a time.
type parquetLeaf struct {
	physical parquet.Kind
	width    int // of a value in the file; 0 for strings, and 1 for booleans
	maxDef   byte
	convert  func(a *column.Arena, c *column.Column) (*column.Column, error)

	pages parquet.Pages
	page  parquet.Page   // nil after the last
	spent []parquet.Page // which the last result may still point into
	rest  pageContent    // of page

	def, rep []byte // of the rows read last
}

type pageContent struct {
	entries, next int // next is the first unused value
	def, rep      []byte
	values        *column.Column
	dictionary    parquet.Dictionary
}

func (l *parquetLeaf) open(chunk parquet.ColumnChunk) error {
	l.pages = chunk.Pages()
	return l.turnPage()
}

func (l *parquetLeaf) close() {
	if l.pages != nil {
		l.spent = append(l.spent, l.page)
		l.releaseSpent()
		_ = l.pages.Close() // it only frees memory
		l.pages, l.page, l.rest = nil, nil, pageContent{}
	}
}

func (l *parquetLeaf) releaseSpent() {
	for _, page := range l.spent {
		parquet.Release(page)
	}
	l.spent = nil
}

// valueSize returns about how many bytes a value takes once it is decoded, going by the current page.
func (l *parquetLeaf) valueSize() float64 {
	values := l.rest.values
	if values != nil && values.Shape == column.Dictionary {
		values = values.Children[0]
	}
	if values == nil || values.Len == 0 {
		return float64(l.width)
	}
	return float64(values.Size()) / float64(values.Len)
}

func (l *parquetLeaf) turnPage() (err error) {
	last := l.rest
	l.spent, l.page, l.rest = append(l.spent, l.page), nil, pageContent{}
	if l.page, err = l.pages.ReadPage(); err == io.EOF { //nolint:errorlint // a wrapped EOF is not a clean end
		return nil
	} else if errors.Is(err, parquet.ErrCorrupted) {
		return fmt.Errorf("the file is corrupt: %w", err)
	} else if err != nil {
		return err
	}
	p := pageContent{entries: int(l.page.NumValues()), def: l.page.DefinitionLevels(), rep: l.page.RepetitionLevels(), dictionary: l.page.Dictionary()}
	count := p.entries - int(l.page.NumNulls())
	switch indexes := l.page.Data(); {
	case p.dictionary == nil || l.convert == nil:
		p.values = l.view(l.page, count)
	case p.dictionary == last.dictionary:
		p.values = column.NewDictionary(indexes.Int32(), last.values.Children[0])
	default:
		p.values = column.NewDictionary(indexes.Int32(), l.view(p.dictionary.Page(), p.dictionary.Len()))
	}
	if l.rest = p; p.values.Len < count {
		return errLevels
	}
	return nil
}

// view returns the first n values of a page, or all if it has fewer.
func (l *parquetLeaf) view(page parquet.Page, n int) *column.Column {
	values := page.Data()
	data, offsets := values.Data()
	switch {
	case l.convert == nil:
		return &column.Column{Len: n}
	case l.physical == parquet.Boolean:
		flags := make([]byte, min(n, 8*len(data)))
		kernel.Unpack(flags, data, false)
		return column.NewFixed(flags, 1)
	case l.physical != parquet.ByteArray:
		return column.NewFixed(data[:min(n*l.width, len(data))], l.width)
	case len(offsets) == 0:
		offsets = []uint32{0}
	}
	n = min(n, len(offsets)-1)
	return &column.Column{Shape: column.Bytes, Len: n, Data: data, Offsets: kernel.View[int32](offsets[:n+1])}
}

// entriesOf returns how many of the page's entries belong to the next rows, or end the row before them, and how many rows they start.
func (p *pageContent) entriesOf(rows int) (entries, started int) {
	if p.rep == nil {
		return min(rows, p.entries), min(rows, p.entries)
	}
	for size := 4096; size > 0; size /= 8 {
		for entries < p.entries {
			block := p.rep[entries:min(entries+size, p.entries)]
			n := bytes.Count(block, []byte{0})
			if started+n > rows {
				break
			}
			entries, started = entries+len(block), started+n
		}
	}
	return entries, started
}

// read sets the levels of the next rows, and returns their values that are not NULL.
// They last until releaseSpent, and are a Dictionary only if that is wanted.
func (l *parquetLeaf) read(a *column.Arena, rows int, wantDictionary bool) (*column.Column, error) {
	l.def, l.rep = l.def[:0], l.rep[:0]
	var parts []*column.Column
	for p := &l.rest; l.page != nil; {
		entries, started := p.entriesOf(rows)
		count := entries
		if p.def != nil {
			count = bytes.Count(p.def[:entries], []byte{l.maxDef})
			l.def, p.def = append(l.def, p.def[:entries]...), p.def[entries:]
		}
		if p.rep != nil {
			l.rep, p.rep = append(l.rep, p.rep[:entries]...), p.rep[entries:]
		}
		if entries > 0 {
			parts = append(parts, a.Slice(p.values, p.next, p.next+count))
		}
		p.entries, p.next, rows = p.entries-entries, p.next+count, rows-started
		if p.entries > 0 || rows == 0 && p.rep == nil { // in a list, the last row may go on in the next page
			break
		}
		if err := l.turnPage(); err != nil {
			return nil, err
		}
	}
	if rows > 0 {
		return nil, fmt.Errorf("the file is corrupt: it lacks rows: %w", io.ErrUnexpectedEOF)
	}
	return l.finish(a, a.Concat(parts), wantDictionary)
}

// finish converts a dictionary's entries or its values, whichever are fewer.
func (l *parquetLeaf) finish(a *column.Arena, values *column.Column, wantDictionary bool) (*column.Column, error) {
	if l.convert == nil {
		return values, nil
	}
	if values.Shape != column.Dictionary || !wantDictionary && values.Children[0].Len > values.Len {
		return l.convert(a, a.Flatten(values))
	}
	entries, err := l.convert(a, values.Children[0])
	if values = values.WithChildren(entries); err != nil || wantDictionary {
		return values, err
	}
	return a.Flatten(values), nil
}
