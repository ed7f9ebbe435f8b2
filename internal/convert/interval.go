package convert

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/typemap"
)

// intervalParts returns the struct that has the parts of an Arrow interval, and the conversion to it.
func intervalParts(dt arrow.DataType) (*arrow.StructType, conversion) {
	part := func(name string, dt arrow.DataType) arrow.Field { return arrow.Field{Name: name, Type: dt} }
	var parts *arrow.StructType
	switch int32s := arrow.PrimitiveTypes.Int32; column.Storage(dt).ID() {
	case arrow.INTERVAL_MONTHS:
		parts = arrow.StructOf(part("months", int32s))
	case arrow.INTERVAL_DAY_TIME:
		parts = arrow.StructOf(part("days", int32s), part("milliseconds", int32s))
	case arrow.INTERVAL_MONTH_DAY_NANO:
		parts = arrow.StructOf(part("months", int32s), part("days", int32s), part("nanoseconds", arrow.PrimitiveTypes.Int64))
	default:
		return nil, nil
	}
	return parts, always(func(a *column.Arena, c *column.Column) *column.Column {
		out, start := column.NewStruct(c.Len).WithValid(c.Valid), 0
		for _, field := range parts.Fields() {
			width := field.Type.(arrow.FixedWidthDataType).Bytes()
			values := column.NewFixed(a.Bytes(c.Len*width), width)
			for i := range c.Len {
				copy(values.Value(i), c.Value(i)[start:])
			}
			out.Children, start = append(out.Children, values), start+width
		}
		return out
	})
}

// onlyMonths turns the parts of an interval into its months, and refuses one with days or less.
func onlyMonths(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
	for _, part := range c.Children[1:] {
		for i := range c.Len {
			if smallInteger(part.Value(i), true) != 0 {
				if err := at.refuse(c, i, func() error { return errors.New("the interval is not a whole number of months") }); err != nil {
					return nil, err
				}
			}
		}
	}
	return c.Children[0].WithValid(a.BothValid(c.Valid, c.Children[0].Valid, c.Len)), nil
}

func fromIntervalParts(parts *arrow.StructType, t *typemap.Type) (conversion, error) {
	notInteger := func(f arrow.Field) bool { return !arrow.IsInteger(f.Type.ID()) }
	if parts.NumFields() == 0 || parts.Field(0).Name != "months" || t.Kind < typemap.IntervalMonth || slices.ContainsFunc(parts.Fields(), notInteger) {
		return nil, noCast(parts, t)
	}
	from := arrowNumber(parts.Field(0).Type)
	from.dimension = months
	return conversion(onlyMonths).then(rescale(from, wireNumber(t), false, t.String())), nil
}
