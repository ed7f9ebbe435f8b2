package parquetfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// valueConverter turns values in the file, none of which is NULL, into those of an Arrow type.
type valueConverter func(a *column.Arena, c *column.Column) (*column.Column, error)

func valueConversion(physical format.Type, width int, dt arrow.DataType) valueConverter {
	fixed, _ := column.Storage(dt).(arrow.FixedWidthDataType)
	isBytes := physical == format.ByteArray || physical == format.FixedLenByteArray
	switch {
	case dt.ID() == arrow.NULL:
		return refuseValues
	case arrow.IsDecimal(dt.ID()) && isBytes:
		return fromBigEndian(fixed.Bytes())
	case physical == format.Int96:
		return fromInt96(dt.(*arrow.TimestampType).Unit)
	case dt.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		return fromInterval
	case fixed != nil && physical != format.Boolean && fixed.Bytes() != width:
		return resizeTo(fixed)
	}
	return func(_ *column.Arena, c *column.Column) (*column.Column, error) { return c, nil }
}

func refuseValues(_ *column.Arena, c *column.Column) (*column.Column, error) {
	if c.Len > 0 {
		return nil, corrupt("a column of the null type has values")
	}
	return &column.Column{}, nil
}

// resizeTo refuses to drop bits. An unsigned number may come extended by its top bit, as some writers store it.
func resizeTo(dt arrow.FixedWidthDataType) valueConverter {
	signed := !arrow.IsUnsignedInteger(dt.ID())
	return func(a *column.Arena, c *column.Column) (*column.Column, error) {
		if c.Width > dt.Bytes() && c.Len > 0 {
			low, high := rangeOf(c)
			half := int64(1) << (dt.BitWidth() - 1)
			if low < -half || high >= 2*half || signed && high >= half {
				return nil, corrupt("it has values from %d to %d, which do not fit its type, %s", low, high, dt)
			}
		}
		return a.Resize(c, dt.Bytes(), signed), nil
	}
}

func rangeOf(c *column.Column) (low, high int64) {
	if c.Width == 4 {
		return int64(kernel.Min(kernel.View[int32](c.Data))), int64(kernel.Max(kernel.View[int32](c.Data)))
	}
	return kernel.Min(kernel.View[int64](c.Data)), kernel.Max(kernel.View[int64](c.Data))
}

func fromBigEndian(width int) valueConverter {
	return func(a *column.Arena, c *column.Column) (*column.Column, error) {
		out := column.NewFixed(a.Bytes(c.Len*width), width)
		if c.Shape == column.Fixed && c.Width >= 8 && c.Width <= 16 && width == 16 {
			fromBigEndian16(kernel.View[kernel.Bytes16](out.Data), c.Data, c.Width)
			return out, nil
		}
		for i := range c.Len {
			value, dst := c.Value(i), out.Value(i)
			var sign byte
			if len(value) > 0 {
				sign = byte(int8(value[0]) >> 7)
			}
			if spare := len(value) - width; spare > 0 {
				if bytes.Count(value[:spare], []byte{sign}) != spare || (value[spare]^sign)>>7 != 0 {
					return nil, errors.New("a decimal has more digits than its type")
				}
				value = value[spare:]
			}
			slices.Reverse(dst[:copy(dst, value)])
			kernel.Fill(dst[len(value):], sign)
		}
		return out, nil
	}
}

// fromBigEndian16 takes values of 8 to 16 bytes, each as two words that may overlap.
func fromBigEndian16(dst []kernel.Bytes16, src []byte, width int) {
	spare := uint(8 * (16 - width))
	highs, lows := src, src[min(width-8, len(src)):]
	for i := range dst {
		at := i * width
		high := int64(binary.BigEndian.Uint64(highs[at:at+8])) >> min(spare, 63)
		dst[i] = kernel.Bytes16{Low: binary.BigEndian.Uint64(lows[at : at+8]), High: uint64(high)}
	}
}

// fromInterval converts months, days and milliseconds.
func fromInterval(a *column.Arena, c *column.Column) (*column.Column, error) {
	out := column.Make[arrow.MonthDayNanoInterval](a, c.Len)
	for i, parts := range kernel.View[[3]uint32](c.Data) {
		months, days, millis := parts[0], parts[1], parts[2]
		if months|days > math.MaxInt32 {
			return nil, fmt.Errorf("an INTERVAL of %d months and %d days does not fit Arrow's", months, days)
		}
		out[i] = arrow.MonthDayNanoInterval{Months: int32(months), Days: int32(days), Nanoseconds: int64(millis) * 1e6}
	}
	return column.NewFixed(kernel.View[byte](out), arrow.MonthDayNanoIntervalSizeBytes), nil
}
