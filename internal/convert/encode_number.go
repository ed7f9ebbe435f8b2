package convert

import (
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/internal/textform"
	"github.com/ch-arrow/charrow/typemap"
)

// amounts is a source of integers that each stand for a multiple of a unit.
type amounts struct {
	source
	number.Number
	kind typemap.Kind // the nearest in ClickHouse
	zone string       // of a DateTime
}

func (p *encodePlan) fromNumber(from source, t *typemap.Type) (conversion, error) {
	n := amounts{source: from, Number: number.Arrow(from.dt)}
	if n.Dimension == number.None {
		return nil, noCast(from, t)
	}
	nearest, err := typemap.Infer(arrow.Field{Type: from.dt})
	if err != nil {
		return nil, err
	}
	n.kind, n.zone = nearest.Kind, p.zoneOf(from)
	convert, err := p.castNumber(n, t)
	if n.Dimension == number.Instant && from.own == nil && !p.inspects {
		return withinCalendar(n, t).then(convert), err
	}
	return convert, err
}

func (p *encodePlan) castNumber(from amounts, t *typemap.Type) (conversion, error) {
	to, k := p.rules(from.source, t).Number(t), t.Kind
	isInteger := from.kind.IsInteger()
	switch {
	case from.kind == typemap.Bool && k == typemap.Bool:
		return unchanged, nil
	case from.kind.IsDate() && k.IsDateTime():
		return p.dateToTime(from, t)
	case from.kind.IsDateTime() && k.IsDate():
		return p.timeToDate(from, t)
	case from.Dimension == to.Dimension:
		return rescale(from.Number, to, p.rounding(to.Dimension), refusedBy(t)), nil
	case from.Dimension == number.Plain && k.IsFloat():
		return numberToFloat(from.Number, t, p.Round), nil
	case isInteger && k.IsEnum():
		return rescale(from.Number, number.Integer(t.Width(), true), exactly, refusedBy(t)).then(checkLabels(t)), nil
	}
	// ClickHouse's own Arrow output has these three as their unsigned integers.
	asSent := isInteger && from.Width == t.Width() && !from.Signed && !t.Signed()
	switch {
	case p.strict && !asSent:
	case isInteger && k == typemap.IPv4:
		return rescale(from.Number, number.Integer(4, false), exactly, refusedBy(t)), nil
	case isInteger && k.IsDate():
		return daysToDate(from.Number, t), nil
	case (isInteger || from.kind == typemap.Decimal) && k.IsDateTime():
		refuse := refusedBy(t).withAdvice(unknownUnit)
		return rescale(from.Number, plausibleSeconds(t), p.rounding(number.Instant), refuse), nil
	case from.Dimension == number.Plain && to.Dimension != number.None:
		return nil, fmt.Errorf("%w: %s", noCast(from.source, t), unknownUnit)
	}
	return nil, noCast(from.source, t)
}

const unknownUnit = "the unit of the numbers is unknown; give them a date, timestamp or duration type"

// rounding returns what Round does to numbers of a dimension.
func (p *encodePlan) rounding(d number.Dimension) rounding {
	switch {
	case !p.Round:
		return exactly
	case d == number.Plain:
		return toNearest
	case d == number.Instant:
		return downward
	}
	return towardZero
}

// exactFloats are the integers up to which a float64 holds them all.
const exactFloats = 1 << 53

// numberToFloat gives the nearest float for a decimal. An integer, which may well be an id, must be held exactly.
func numberToFloat(from number.Number, t *typemap.Type, round bool) conversion {
	mustBeExact := from.Unit.IsInt() && !round
	divisor, isExact := new(big.Rat).Inv(from.Unit).Float64()
	quick := isExact && (divisor == 1 || divisor > 1 && t.Width() == 8) // one division rounds once
	return eachFixed(t.Width(), func(dst, value []byte) error {
		var f float64
		exact := true
		if n, ok := number.Int64(value, from.Signed); quick && ok && -exactFloats <= n && n <= exactFloats {
			f = float64(n) / divisor
		} else {
			f, exact = from.Amount(value).Float64()
		}
		reason := number.PutFloat(dst, f, round)
		if reason == nil && mustBeExact && (!exact || number.Float(dst) != f) {
			reason = number.ErrPrecision
		}
		if reason != nil {
			return number.Refusal(from.Describe(value), reason, t)
		}
		return nil
	})
}

func widenFloat16(a *column.Arena, c *column.Column) *column.Column {
	out := column.Make[float32](a, c.Len)
	for i, bits := range kernel.View[uint16](c.Data) {
		out[i] = float16.FromBits(bits).Float32()
		if bits&0x7c00 == 0 { // subnormal, which arrow-go gets wrong
			out[i] = float32(math.Copysign(float64(bits&0x3ff)/(1<<24), float64(int16(bits)|1)))
		}
	}
	return column.NewFixed(kernel.View[byte](out), 4).WithValid(c.Valid)
}

func (p *encodePlan) fromFloat(from source, t *typemap.Type) (conversion, error) {
	dt := column.Storage(from.dt).(arrow.FixedWidthDataType)
	switch k := t.Kind; {
	case dt.ID() == arrow.FLOAT16:
		convert, err := p.fromFloat(source{dt: arrow.PrimitiveTypes.Float32}, t)
		return always(widenFloat16).then(convert), err
	case k.IsFloat() && t.Width() == dt.Bytes():
		return unchanged, nil
	case k.IsFloat():
		return eachFloat(t, t.Width(), floatToFloat(p.Round)), nil
	case k.IsInteger() || k == typemap.Decimal:
		return eachFloat(t, t.Width(), floatToDecimal(t, p.rules(from, t))), nil
	case p.strict || k != typemap.Bool && !k.IsEnum() && !k.IsDateTime():
		return nil, noCast(from, t)
	}
	// pandas keeps integers as floats wherever one is missing.
	via, dtOfVia := &typemap.Type{Kind: typemap.Int64}, arrow.PrimitiveTypes.Int64
	if t.Kind.IsDateTime() {
		via = &typemap.Type{Kind: typemap.Decimal, Precision: 38, Scale: 9}
		dtOfVia = &arrow.Decimal128Type{Precision: 38, Scale: 9}
	}
	convert, err := p.fromNumber(source{dt: dtOfVia}, t)
	return eachFloat(t, via.Width(), floatToDecimal(via, textform.Rules{Round: p.Round})).then(convert), err
}

// eachFloat is eachFixed for a function of floats that fails with a reason.
func eachFloat(t *typemap.Type, width int, put func(dst, value []byte) error) conversion {
	return eachFixed(width, func(dst, value []byte) error {
		if reason := put(dst, value); reason != nil {
			return number.Refusal(string(textform.FormatFloat(nil, value)), reason, t)
		}
		return nil
	})
}

func floatToFloat(round bool) func(dst, value []byte) error {
	return func(dst, value []byte) error {
		if len(dst) == 2 && len(value) == 4 && value[0]|value[1] == 0 { // this keeps the bits of a NaN
			copy(dst, value[2:])
			return nil
		}
		return number.PutFloat(dst, number.Float(value), round)
	}
}

// floatToDecimal takes a float for the shortest decimal that reads as it, so 0.1 fits Decimal(9, 1).
func floatToDecimal(t *typemap.Type, rules textform.Rules) func(dst, value []byte) error {
	_, parse, _ := rules.Of(t) // only a zone can fail
	allowed := rules.Number(t)
	low, _ := allowed.Low.Float64()
	high, _ := allowed.High.Float64()
	low, high = max(low, -exactFloats), min(high, exactFloats)
	var text []byte
	return func(dst, value []byte) error {
		f := number.Float(value)
		switch whole := f == math.Trunc(f) && t.Kind.IsInteger(); {
		case whole && low <= f && f <= high:
			number.PutSmall(dst, int64(f))
			return nil
		case whole:
			text = strconv.AppendFloat(text[:0], f, 'f', 0, 64) // every digit, not the fewest that tell it apart
		default:
			text = textform.FormatFloat(text[:0], value)
		}
		return parse(dst, text)
	}
}
