package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

func (p *encodePlan) scalar(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	storage := column.Storage(dt)
	kind, isExtension := typemap.ExtensionKind(dt)
	switch {
	case t.Kind == typemap.Nothing:
		return nothing, nil
	case isString(dt):
		return p.parse(t)
	case isExtension && kind == t.Kind && kind != typemap.Bool:
		return sameBytes(t), nil
	case isExtension && kind == typemap.Bool:
		convert, err := p.scalar(arrow.FixedWidthTypes.Boolean, t)
		return eachFixed(1, func(dst, value []byte) error { dst[0] = min(value[0], 1); return nil }).then(convert), err
	case isExtension && (t.Kind == typemap.String || isAddress(kind) && isAddress(t.Kind)):
		return p.throughText(&typemap.Type{Kind: kind}, t)
	case storage.ID() == arrow.FIXED_SIZE_BINARY && (!isExtension || kind == typemap.UUID && t.Kind == typemap.FixedString):
		return p.fixedBytes(storage.(*arrow.FixedSizeBinaryType), t)
	case arrow.IsFloating(storage.ID()):
		return p.fromFloat(storage, t)
	case storage.ID() == arrow.STRUCT && t.Kind.IsInterval():
		return fromIntervalParts(storage.(*arrow.StructType), t)
	}
	return p.fromNumber(dt, t)
}

func isAddress(k typemap.Kind) bool { return k == typemap.IPv4 || k == typemap.IPv6 }

func nothing(_ *column.Arena, c *column.Column, at scope) (*column.Column, error) {
	for i := range c.Len {
		if err := at.refuse(c, i, func() error { return fmt.Errorf("only NULL fits %s", typemap.Nothing) }); err != nil {
			return nil, err
		}
	}
	return &column.Column{Len: c.Len}, nil
}

func sameBytes(t *typemap.Type) conversion {
	if t.Kind == typemap.UUID {
		return always(swapUUID)
	}
	return unchanged
}

func (p *encodePlan) parse(t *typemap.Type) (conversion, error) {
	if t.Kind == typemap.String {
		return unchanged, nil
	}
	_, parse, err := p.scalarText(t)
	if t.Labels != nil {
		return fromText(t, parse).then(newEnum(t).checked()), err
	}
	return fromText(t, parse), err
}

// throughText casts values that have the wire's form of own by way of their text.
func (p *encodePlan) throughText(own, t *typemap.Type) (conversion, error) {
	format, _, err := p.scalarText(own)
	if err != nil {
		return nil, err
	}
	parse, err := p.parse(t)
	return sameBytes(own).then(toText(format)).then(parse), err
}

func (p *encodePlan) fixedBytes(dt *arrow.FixedSizeBinaryType, t *typemap.Type) (conversion, error) {
	k := t.Kind
	opaque := k == typemap.FixedString || k == typemap.UUID || k == typemap.IPv6 || k.IsInteger() && t.Width() > 8 || k == typemap.Decimal && p.lenient
	switch {
	case opaque && dt.ByteWidth == t.Width():
		return sameBytes(t), nil
	case k == typemap.String:
		return toText(func(dst, value []byte) []byte { return append(dst, value...) }), nil
	case k == typemap.FixedString:
		return fromText(t, func(dst, value []byte) error { return parseFixedString(dst, bytes.TrimRight(value, "\x00")) }), nil
	}
	return nil, noCast(dt, t)
}

func (p *encodePlan) fromNumber(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	from, to := arrowNumber(dt), p.number(t)
	isInteger := arrow.IsInteger(column.Storage(dt).ID())
	raw := isInteger && from.width == t.Width() && from.signed == t.Signed()
	switch k := t.Kind; {
	case from.dimension == 0:
	case raw && p.rawIntegers, raw && (k == typemap.Date || k == typemap.DateTime || k == typemap.IPv4),
		k == typemap.Bool && dt.ID() == arrow.BOOL:
		return unchanged, nil
	case isInteger && t.Labels != nil:
		return rescale(from, integer(t.Width(), true), false, fmt.Sprintf("%.200s", t)).then(newEnum(t).checked()), nil
	case from.dimension == plain && k.IsFloat():
		return numberToFloat(from, t), nil
	case from.dimension == instant && to.dimension == instant && p.datesNeedZone(dt, t):
		return nil, fmt.Errorf("%w: a date has no time zone; convert it first", noCast(dt, t))
	case from.dimension == to.dimension:
		return rescale(from, to, false, t.String()), nil
	case from.dimension == plain && to.dimension != 0:
		return nil, fmt.Errorf("%w: the unit of the numbers is unknown; give them a date, timestamp or duration type", noCast(dt, t))
	}
	return nil, noCast(dt, t)
}

// datesNeedZone reports whether one side is a date and the other a time outside UTC.
func (p *encodePlan) datesNeedZone(dt arrow.DataType, t *typemap.Type) bool {
	timestamp, fromTime := column.Storage(dt).(*arrow.TimestampType)
	zone := cmp.Or(t.Zone, p.zone)
	if fromTime {
		zone = timestamp.TimeZone
	}
	toTime := t.Kind == typemap.DateTime || t.Kind == typemap.DateTime64
	return fromTime != toTime && !slices.Contains([]string{"", "UTC", "Etc/UTC", "+00:00"}, zone)
}

// numberToFloat takes an integer that the float holds exactly, and a decimal that the float prints as.
func numberToFloat(from number, t *typemap.Type) conversion {
	small := from.width <= 8 && from.unit.IsInt() && from.unit.Num().IsInt64() && from.unit.Num().Int64() == 1
	return eachFixed(t.Width(), func(dst, value []byte) error {
		if small {
			if n := smallInteger(value, from.signed); (from.signed || n >= 0) && max(n, -n) <= 1<<53 && n != math.MinInt64 {
				if putFloat(dst, float64(n)) == nil && readFloat(dst) == float64(n) {
					return nil
				}
			}
		}
		amount := from.amount(value)
		if f, exact := amount.Float64(); putFloat(dst, f) == nil {
			printed, ok := amount.SetString(string(formatFloat(nil, dst)))
			if exact && readFloat(dst) == f || !from.unit.IsInt() && ok && printed.Cmp(from.amount(value)) == 0 {
				return nil
			}
		}
		return fmt.Errorf("%s is too precise for %s", from.describe(value), t)
	})
}

func widenFloat16(a *column.Arena, c *column.Column) *column.Column {
	out := column.Make[float32](a, c.Len)
	for i, bits := range kernel.View[uint16](c.Data) {
		if out[i] = float16.FromBits(bits).Float32(); bits&0x7c00 == 0 { // subnormal
			out[i] = float32(math.Copysign(float64(bits&0x3ff)/(1<<24), float64(int16(bits)|1)))
		}
	}
	return column.NewFixed(kernel.View[byte](out), 4).WithValid(c.Valid)
}

func (p *encodePlan) fromFloat(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	if dt.ID() == arrow.FLOAT16 {
		convert, err := p.fromFloat(arrow.PrimitiveTypes.Float32, t)
		return always(widenFloat16).then(convert), err
	}
	width := dt.(arrow.FixedWidthDataType).Bytes()
	var put func(dst, value []byte) error
	switch {
	case t.Kind.IsFloat() && t.Width() == width:
		return unchanged, nil
	case t.Kind == typemap.BFloat16 && width == 4:
		put = func(dst, value []byte) error {
			if copy(dst, value[2:]); value[0]|value[1] != 0 {
				return putFloat(dst, readFloat(value))
			}
			return nil
		}
	case t.Kind.IsFloat():
		put = func(dst, value []byte) error { return putFloat(dst, readFloat(value)) }
	case t.Kind.IsInteger() || t.Kind == typemap.Decimal:
		parse := parseDecimal(p.number(t), t.Scale)
		var text []byte
		put = func(dst, value []byte) error {
			if f := readFloat(value); f == math.Trunc(f) && t.Kind.IsInteger() {
				text = strconv.AppendFloat(text[:0], f, 'f', 0, 64) // every digit, not the fewest that tell it apart
			} else {
				text = formatFloat(text[:0], value)
			}
			return parse(dst, text)
		}
	default:
		return nil, noCast(dt, t)
	}
	return eachFixed(t.Width(), func(dst, value []byte) error {
		if err := put(dst, value); err != nil {
			return fmt.Errorf("%s %w %s", formatFloat(nil, value), err, t)
		}
		return nil
	}), nil
}
