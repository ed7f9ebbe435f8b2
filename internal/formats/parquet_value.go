package formats

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

var physicalWidths = map[parquet.Kind]int{parquet.Boolean: 1, parquet.Int32: 4, parquet.Float: 4, parquet.Int64: 8, parquet.Double: 8, parquet.Int96: 12}

// setType chooses how values in the file become those of dt. A column of NULLs needs no conversion.
func (l *parquetLeaf) setType(dt arrow.DataType, checkText bool) error {
	physical := l.stored.Kind()
	if l.width = physicalWidths[physical]; physical == parquet.FixedLenByteArray {
		l.width = l.stored.Length()
	}
	text, _ := column.Storage(dt).(arrow.BinaryDataType)
	fixed, _ := column.Storage(dt).(arrow.FixedWidthDataType)
	decimal, _ := dt.(arrow.DecimalType)
	switch {
	case dt.ID() == arrow.NULL:
		l.stored, l.width = parquet.Int32Type, 4 // it has no values, of whatever type
	case physical != parquet.ByteArray && l.width < 1, decimal != nil && (decimal.GetPrecision() < 1 || decimal.GetPrecision() > 76):
		return fmt.Errorf("the type %s is not supported", dt)
	case text != nil && text.IsUtf8() && checkText:
		l.convert = requireText
	case decimal != nil && (physical == parquet.ByteArray || physical == parquet.FixedLenByteArray):
		l.convert = fromBigEndian(fixed.Bytes())
	case physical == parquet.Int96:
		l.convert = fromInt96(dt.(*arrow.TimestampType).Unit)
	case dt.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		l.convert = fromInterval
	case fixed != nil && physical != parquet.Boolean && fixed.Bytes() != l.width:
		l.convert = func(a *column.Arena, c *column.Column) (*column.Column, error) {
			return a.Resize(c, fixed.Bytes(), true), nil
		}
	default:
		l.convert = func(_ *column.Arena, c *column.Column) (*column.Column, error) { return c, nil }
	}
	return nil
}

func requireText(_ *column.Arena, c *column.Column) (*column.Column, error) {
	if !kernel.IsText(c.Data[c.Offsets[0]:], c.Offsets) {
		return nil, errors.New("a string is not UTF-8; read the column with --as NAME=bytes")
	}
	return c, nil
}

func fromBigEndian(width int) func(*column.Arena, *column.Column) (*column.Column, error) {
	return func(a *column.Arena, c *column.Column) (*column.Column, error) {
		out := column.NewFixed(a.Bytes(c.Len*width), width)
		if c.Shape == column.Fixed && c.Width >= 8 && c.Width <= 16 && width == 16 {
			for i, decimals := 0, kernel.View[kernel.Bytes16](out.Data); i < len(decimals); i++ {
				value := c.Data[i*c.Width:][:c.Width]
				high := int64(binary.BigEndian.Uint64(value)) >> (8 * (16 - c.Width))
				decimals[i] = kernel.Bytes16{Low: binary.BigEndian.Uint64(value[c.Width-8:]), High: uint64(high)}
			}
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

// fromInt96 converts the nanoseconds of a Julian day.
func fromInt96(unit arrow.TimeUnit) func(*column.Arena, *column.Column) (*column.Column, error) {
	const unixEpoch, nanosPerDay = 2440588, 86400e9
	nanos := int64(unit.Multiplier())
	perDay := nanosPerDay / nanos
	return func(a *column.Arena, c *column.Column) (*column.Column, error) {
		out := column.Make[int64](a, c.Len)
		for i := range out {
			value := c.Value(i)
			time, day := int64(binary.LittleEndian.Uint64(value)), int64(int32(binary.LittleEndian.Uint32(value[8:])))-unixEpoch
			if max(day, -day) >= math.MaxInt64/perDay || max(time, -time) > nanosPerDay || time%nanos != 0 {
				return nil, fmt.Errorf("an INT96 time %d days from 1970 does not fit a timestamp in %s; write the file with INT64 timestamps", day, unit)
			}
			out[i] = day*perDay + time/nanos
		}
		return column.NewFixed(kernel.View[byte](out), 8), nil
	}
}

// fromInterval converts months, days and milliseconds.
func fromInterval(a *column.Arena, c *column.Column) (*column.Column, error) {
	out := column.Make[arrow.MonthDayNanoInterval](a, c.Len)
	for i, parts := range kernel.View[[3]uint32](c.Data) {
		out[i] = arrow.MonthDayNanoInterval{Months: int32(parts[0]), Days: int32(parts[1]), Nanoseconds: int64(parts[2]) * 1e6}
	}
	return column.NewFixed(kernel.View[byte](out), arrow.MonthDayNanoIntervalSizeBytes), nil
}
