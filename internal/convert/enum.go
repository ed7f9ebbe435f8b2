package convert

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// enum converts between the values of an Enum and its labels.
type enum struct {
	t       *typemap.Type
	byLabel map[string]int
	labels  *column.Column
}

func newEnum(t *typemap.Type) *enum {
	e := &enum{t: t, byLabel: map[string]int{}}
	e.labels = &column.Column{Shape: column.Bytes, Len: len(t.Labels), Offsets: []int32{0}}
	for _, label := range t.Labels {
		e.byLabel[label.Name] = label.Value
		e.labels.Data = append(e.labels.Data, label.Name...)
		e.labels.Offsets = append(e.labels.Offsets, int32(len(e.labels.Data)))
	}
	return e
}

func (e *enum) position(value []byte) (int, bool) {
	return slices.BinarySearchFunc(e.t.Labels, int(smallInteger(value, true)), func(l typemap.Label, n int) int { return l.Value - n })
}

// format gives the number for a value without a label.
func (e *enum) format(dst, value []byte) []byte {
	if i, ok := e.position(value); ok {
		return append(dst, e.t.Labels[i].Name...)
	}
	return strconv.AppendInt(dst, smallInteger(value, true), 10)
}

func (e *enum) parse(dst, text []byte) error {
	value, ok := e.byLabel[string(text)]
	if !ok {
		return errSyntax
	}
	putSmallInteger(dst, int64(value))
	return nil
}

// toLabels turns values into a Dictionary of the labels.
func (e *enum) toLabels(wayOut string) conversion {
	positions := make([]int32, 1<<(8*e.t.Width()))
	kernel.Fill(positions, -1)
	for i, label := range e.t.Labels {
		positions[label.Value&(len(positions)-1)] = int32(i)
	}
	first, last := e.t.Labels[0].Value, e.t.Labels[len(e.t.Labels)-1].Value
	declared, consecutive := kernel.Range{Low: [4]uint64{uint64(first)}, Span: [4]uint64{uint64(last - first)}}, last-first == len(e.t.Labels)-1
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		index := column.Make[int32](a, c.Len)
		var undeclared bool
		switch {
		case c.Width == 1 && consecutive && declared.Outside(c.Data, 1) < 0:
			shifted := a.Scratch(c.Len)
			kernel.Subtract(shifted, c.Data, byte(first))
			kernel.Resize(kernel.View[byte](index), 4, shifted, 1, false)
		case c.Width == 1:
			undeclared = lookUp(index, c.Data, positions)
		default:
			undeclared = lookUp(index, kernel.View[uint16](c.Data), positions)
		}
		for i := 0; undeclared && i < c.Len; i++ {
			if index[i] >= 0 {
				continue
			}
			if index[i] = 0; c.IsNull(i) {
				continue
			}
			cause := func() error {
				return fmt.Errorf("%s is not a value of %.200s%s", e.format(nil, c.Value(i)), e.t, wayOut)
			}
			if err := at.refuse(c, i, cause); err != nil {
				return nil, err
			}
		}
		return column.NewDictionary(index, e.labels).WithValid(c.Valid), nil
	}
}

func lookUp[T uint8 | uint16](dst []int32, values []T, table []int32) (negative bool) {
	var all int32
	dst = dst[:len(values)]
	for i, v := range values {
		dst[i] = table[v]
		all |= dst[i]
	}
	return all < 0
}

// checked refuses values without a label, and gives the first label to what is not a value.
func (e *enum) checked() conversion {
	values := column.NewFixed(make([]byte, len(e.t.Labels)*e.t.Width()), e.t.Width())
	for i, label := range e.t.Labels {
		putSmallInteger(values.Value(i), int64(label.Value))
	}
	return e.toLabels("").then(always(func(a *column.Arena, c *column.Column) *column.Column {
		return a.Take(values, c.Index).WithValid(c.Valid)
	}))
}
