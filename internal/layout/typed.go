package layout

import (
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// typedValues is RowBinary values that each have their binary type in front. The type Nothing is NULL.
type typedValues struct {
	builder
	unionBuilder

	// The types met in this batch.
	types      []*typemap.Type
	members    []Layout
	byEncoding map[string]int
	recent     *[256][]encodedType // by first byte

	// The column last written, and the encodings and layouts of its members.
	written *column.Column
	writers []valueWriter
}

type encodedType struct {
	encoding string
	code     int
}

type valueWriter struct {
	encoding []byte
	layout   Layout
}

func (v *typedValues) member(t *typemap.Type) (Layout, error) {
	if t.HoldsNull() {
		return nil, fmt.Errorf("a Dynamic value cannot have the type %s", t)
	}
	return v.build(t)
}

func (v *typedValues) Scan(s *Scanner, p, n int) int {
	for ; n > 0 && p >= 0; n-- {
		if p >= len(s.Src) {
			return s.short()
		}
		if s.Src[p] == 0 {
			v.pad(s)
			p++
			continue
		}
		var code int
		code, p = v.scanType(s, p)
		if p >= 0 {
			v.add(s.Arena, code)
			p = v.members[code].Scan(s, p, 1)
		}
	}
	return p
}

// scanType can compare prefixes, since no encoding is the start of another.
func (v *typedValues) scanType(s *Scanner, p int) (code, next int) {
	if v.recent == nil {
		v.recent, v.byEncoding = new([256][]encodedType), map[string]int{}
	}
	src := s.Src[p:]
	recent := &v.recent[src[0]]
	for _, known := range *recent {
		if n := len(known.encoding); n == 1 || n <= len(src) && string(src[:n]) == known.encoding {
			return known.code, p + n
		}
	}

	t, n, err := typemap.ParseBinary(src[:min(len(src), v.Limits.TypeSize)])
	if err != nil {
		if len(src) > v.Limits.TypeSize {
			err = fmt.Errorf("within the TypeSize limit of %d: %s", v.Limits.TypeSize, err.Error())
		}
		return 0, s.fail(p, err)
	}
	code, known := v.byEncoding[string(src[:n])]
	if !known {
		code = len(v.members)
		l, err := v.member(t)
		if err == nil {
			_, err = wire.Check(uint64(code+1), "Columns", v.Limits.Columns)
		}
		if err != nil {
			return 0, s.fail(p, err)
		}
		v.types, v.members, v.byEncoding[string(src[:n])] = append(v.types, t), append(v.members, l), code
		if len(*recent) < 16 {
			*recent = append(*recent, encodedType{string(src[:n]), code})
		}
	}
	return code, p + n
}

func (v *typedValues) Truncate(n int) { v.truncate(n, v.members) }

func (v *typedValues) Flush(a *column.Arena) *column.Column {
	c := v.flush(a, v.members)
	c.Types = slices.Clip(v.types)
	if len(v.types) > 256 { // keep memory flat where types keep changing
		*v = typedValues{builder: v.builder}
	}
	return c
}

func (v *typedValues) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	if v.written != c {
		v.written, v.writers = c, make([]valueWriter, len(c.Types))
	}
	for i := lo; i < hi; i++ {
		code := c.Codes[i]
		if code < 0 {
			dst = append(dst, 0)
			continue
		}
		writer := &v.writers[code]
		if writer.layout == nil {
			l, err := v.member(c.Types[code])
			if err != nil {
				w.Fail(err)
				return dst
			}
			*writer = valueWriter{w.appendType(nil, c.Types[code]), l}
		}
		at := int(c.Index[i])
		dst = writer.layout.Append(w, append(dst, writer.encoding...), c.Children[code], at, at+1)
	}
	return dst
}
