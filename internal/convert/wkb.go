package convert

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

// Well-known binary has no Ring. One is written as a LineString, and inside a
// Geometry as a big-endian one, which tells it from the little-endian others.

var wkbCodes = map[typemap.Kind]uint32{
	typemap.Point: 1, typemap.LineString: 2, typemap.Ring: 2, typemap.Polygon: 3,
	typemap.MultiPoint: 4, typemap.MultiLineString: 5, typemap.MultiPolygon: 6,
}

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// wkbOrders are by the first byte of a geometry.
var wkbOrders = [...]byteOrder{binary.BigEndian, binary.LittleEndian}

// partsAreGeometries reports whether the parts of t have headers of their own.
func partsAreGeometries(t *typemap.Type) bool {
	return wkbCodes[t.Kind] >= wkbCodes[typemap.MultiPoint]
}

func toWKB(t *typemap.Type) conversion {
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		out, err := eachBytes(func(dst []byte, c *column.Column, i int) ([]byte, error) {
			if t.Kind != typemap.Geometry {
				return appendGeometry(dst, 1, t, c, i), nil
			}
			member, order := t.Underlying().Elems[c.Codes[i]], byte(1)
			if member.Kind == typemap.Ring {
				order = 0
			}
			return appendGeometry(dst, order, member, c.Children[c.Codes[i]], int(c.Index[i])), nil
		})(a, c, at)
		if err != nil {
			return nil, err
		}
		return out.WithValid(a.ValidWhere(c.Len, func(i int) bool { return !c.IsNull(i) })), nil
	}
}

func appendGeometry(dst []byte, order byte, t *typemap.Type, c *column.Column, i int) []byte {
	return appendShape(wkbOrders[order].AppendUint32(append(dst, order), wkbCodes[t.Kind]), order, t, c, i)
}

func appendShape(dst []byte, order byte, t *typemap.Type, c *column.Column, i int) []byte {
	if t.Kind == typemap.Point {
		for _, axis := range c.Children {
			dst = append(dst, axis.Value(i)...)
			if order == 0 {
				slices.Reverse(dst[len(dst)-8:])
			}
		}
		return dst
	}
	appendPart, part := appendShape, t.Underlying().Elems[0]
	if partsAreGeometries(t) {
		appendPart = appendGeometry
	}
	lo, hi := c.Span(i)
	dst = wkbOrders[order].AppendUint32(dst, uint32(hi-lo))
	for j := lo; j < hi; j++ {
		dst = appendPart(dst, order, part, c.Children[0], j)
	}
	return dst
}

func fromWKB(t *typemap.Type, options layout.Options) conversion {
	return scanEach(t, options, func(dst []byte, c *column.Column, i int) ([]byte, error) {
		switch {
		case c != nil:
			r := wkbReader{rest: c.Value(i), out: dst}
			r.geometry(t)
			if r.err == nil && len(r.rest) > 0 {
				r.err = errWKB
			}
			if errors.Is(r.err, errWKB) {
				return nil, number.Refusal(fmt.Sprintf("%.20x", c.Value(i)), errWKB, t)
			}
			return r.out, r.err
		case t.Kind == typemap.Geometry:
			return append(dst, 0xff), nil
		case t.Kind == typemap.Point:
			return append(dst, make([]byte, 16)...), nil
		}
		return append(dst, 0), nil
	})
}

var errWKB = errors.New("is not well-known binary with two dimensions, so it does not fit")

// wkbReader turns well-known binary into RowBinary.
type wkbReader struct {
	rest, out []byte
	err       error
}

func (r *wkbReader) take(n int) []byte {
	if len(r.rest) < n {
		r.rest, r.err = make([]byte, n), errWKB
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *wkbReader) geometry(t *typemap.Type) {
	first := r.take(1)[0]
	order := wkbOrders[first&1]
	code := order.Uint32(r.take(4))
	if t.Kind == typemap.Geometry {
		members := t.Underlying().Elems
		i := slices.IndexFunc(members, func(m *typemap.Type) bool {
			if code == wkbCodes[typemap.Ring] && first == 0 {
				return m.Kind == typemap.Ring
			}
			return wkbCodes[m.Kind] == code && m.Kind != typemap.Ring
		})
		r.out = append(r.out, byte(i))
		if i >= 0 {
			t = members[i]
		}
	}
	switch {
	case r.err != nil:
	case first > 1:
		r.err = errWKB
	case wkbCodes[t.Kind] != code || code == 0:
		r.err = number.Refusal(fmt.Sprintf("a geometry of WKB type %d", code), number.ErrRange, t)
	default:
		r.shape(order, t)
	}
}

func (r *wkbReader) shape(order byteOrder, t *typemap.Type) {
	if t.Kind == typemap.Point {
		r.out = binary.LittleEndian.AppendUint64(r.out, order.Uint64(r.take(8)))
		r.out = binary.LittleEndian.AppendUint64(r.out, order.Uint64(r.take(8)))
		return
	}
	count := order.Uint32(r.take(4))
	r.out = binary.AppendUvarint(r.out, uint64(count))
	for part := t.Underlying().Elems[0]; count > 0 && r.err == nil; count-- {
		if partsAreGeometries(t) {
			r.geometry(part)
		} else {
			r.shape(order, part)
		}
	}
}
