package convert

import (
	"errors"
	"strconv"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

var errNoLabel = errors.New("is not a value of")

// toLabels turns the values of an Enum into a Dictionary of its labels. What is not a value gets the first.
func toLabels(t *typemap.Type, advice error) conversion {
	labels := &column.Column{Shape: column.Bytes, Len: len(t.Labels), Offsets: []int32{0}}
	for _, label := range t.Labels {
		labels.Data = append(labels.Data, label.Name...)
		labels.Offsets = append(labels.Offsets, int32(len(labels.Data)))
	}
	find := labelFinder(t)
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		index := column.Make[int32](a, c.Len)
		undeclared := find(a, index, c)
		for i := 0; undeclared && i < c.Len; i++ {
			if index[i] >= 0 {
				continue
			}
			index[i] = 0
			if c.IsNull(i) {
				continue
			}
			cause := func() error {
				value := strconv.FormatInt(number.Small(c.Value(i), true), 10)
				return refusedWith(t.String(), advice)(value, errNoLabel)
			}
			if err := at.refuse(c, i, cause); err != nil {
				return nil, err
			}
		}
		return column.NewDictionary(index, labels).WithValid(c.Valid), nil
	}
}

// labelFinder returns a function that fills index with the position of each value's label, or -1 if it has none.
func labelFinder(t *typemap.Type) func(a *column.Arena, index []int32, c *column.Column) (undeclared bool) {
	positions := make([]int32, 1<<(8*t.Width()))
	kernel.Fill(positions, -1)
	for i, label := range t.Labels {
		positions[label.Value&(len(positions)-1)] = int32(i)
	}
	first, last := t.Labels[0].Value, t.Labels[len(t.Labels)-1].Value
	declared := kernel.Range{Low: [4]uint64{uint64(first)}, Span: [4]uint64{uint64(last - first)}}
	consecutive := last-first == len(t.Labels)-1
	return func(a *column.Arena, index []int32, c *column.Column) bool {
		switch {
		case c.Width == 1 && consecutive && declared.Outside(c.Data, 1) < 0:
			shifted := a.Scratch(c.Len)
			kernel.Subtract(shifted, c.Data, byte(first))
			kernel.Resize(kernel.View[byte](index), 4, shifted, 1, false)
			return false
		case c.Width == 1:
			return lookUp(index, c.Data, positions)
		}
		return lookUp(index, kernel.View[uint16](c.Data), positions)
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

// checkLabels refuses values without a label, and gives the first label to those of them that are not live.
func checkLabels(t *typemap.Type) conversion {
	values := column.NewFixed(make([]byte, len(t.Labels)*t.Width()), t.Width())
	for i, label := range t.Labels {
		number.PutSmall(values.Value(i), int64(label.Value))
	}
	return toLabels(t, nil).then(always(func(a *column.Arena, c *column.Column) *column.Column {
		return a.Take(values, c.Index).WithValid(c.Valid)
	}))
}

// firstLabelForNulls puts the default of an Enum under its NULLs.
func firstLabelForNulls(t *typemap.Type) conversion {
	return always(func(a *column.Arena, c *column.Column) *column.Column {
		if c.Valid == nil {
			return c
		}
		out := column.NewFixed(append(a.Bytes(len(c.Data))[:0], c.Data...), c.Width).WithValid(c.Valid)
		for i := range c.Len {
			if c.IsNull(i) {
				number.PutSmall(out.Value(i), int64(t.Labels[0].Value))
			}
		}
		return out
	})
}
