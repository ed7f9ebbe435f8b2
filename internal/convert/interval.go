package convert

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

// intervalParts returns the struct that has the parts of an Arrow interval, and the conversion to it.
func intervalParts(dt arrow.DataType) (*arrow.StructType, conversion) {
	part := func(name string, dt arrow.DataType) arrow.Field { return arrow.Field{Name: name, Type: dt} }
	var parts *arrow.StructType
	int32s, int64s := arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64
	switch column.Storage(dt).ID() {
	case arrow.INTERVAL_MONTHS:
		parts = arrow.StructOf(part("months", int32s))
	case arrow.INTERVAL_DAY_TIME:
		parts = arrow.StructOf(part("days", int32s), part("milliseconds", int32s))
	case arrow.INTERVAL_MONTH_DAY_NANO:
		parts = arrow.StructOf(part("months", int32s), part("days", int32s), part("nanoseconds", int64s))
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
	cause := func() error {
		return refusedWith("a whole number of months", nil)("an interval with days or less", errors.New("is not"))
	}
	for _, part := range c.Children[1:] {
		for i := range c.Len {
			if number.Small(part.Value(i), true) == 0 {
				continue
			}
			if err := at.refuse(c, i, cause); err != nil {
				return nil, err
			}
		}
	}
	return c.Children[0].WithValid(a.BothValid(c.Valid, c.Children[0].Valid, c.Len)), nil
}

func (p *encodePlan) fromIntervalParts(from source, t *typemap.Type) (conversion, error) {
	parts, to := column.Storage(from.dt).(*arrow.StructType).Fields(), number.Wire(t)
	notInteger := func(f arrow.Field) bool { return !arrow.IsInteger(f.Type.ID()) }
	hasMonths := len(parts) > 0 && parts[0].Name == "months" && !slices.ContainsFunc(parts, notInteger)
	if !hasMonths || to.Dimension != number.Months {
		return nil, noCast(from, t)
	}
	months := number.Arrow(parts[0].Type)
	months.Dimension = number.Months
	return conversion(onlyMonths).then(rescale(months, to, p.rounding(number.Months), refusedBy(t))), nil
}
