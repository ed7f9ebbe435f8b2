package convert

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// dimension is what a number counts. Numbers convert only within one.
type dimension uint8

const (
	plain    dimension = iota + 1
	instant            // seconds since 1970
	duration           // seconds
	months
)

// number describes integers that stand for a multiple of a unit: integers,
// decimals, dates, times and intervals, on either side.
type number struct {
	dimension dimension // 0 for a type that is no such number
	unit      *big.Rat
	width     int
	signed    bool
	low, high *big.Int
}

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func scaleUnit(scale int) *big.Rat {
	if scale < 0 {
		return new(big.Rat).SetInt(pow10(-scale))
	}
	return new(big.Rat).SetFrac(big.NewInt(1), pow10(scale))
}

func newNumber(d dimension, unit *big.Rat, width int, signed bool) number {
	n := number{dimension: d, unit: unit, width: width, signed: signed, low: new(big.Int), high: new(big.Int)}
	n.high.SetBit(n.high, 8*width, 1)
	if signed {
		n.low.Neg(n.high.Rsh(n.high, 1))
	}
	n.high.Sub(n.high, big.NewInt(1))
	return n
}

func integer(width int, signed bool) number { return newNumber(plain, scaleUnit(0), width, signed) }

func (n number) withPrecision(digits int) number {
	n.high = new(big.Int).Sub(pow10(digits), big.NewInt(1))
	n.low = new(big.Int).Neg(n.high)
	return n
}

const secondsPerDay = 24 * 60 * 60

var intervalUnits = map[typemap.Kind]*big.Rat{
	typemap.IntervalNanosecond: scaleUnit(9), typemap.IntervalMicrosecond: scaleUnit(6), typemap.IntervalMillisecond: scaleUnit(3),
	typemap.IntervalSecond: scaleUnit(0), typemap.IntervalMinute: big.NewRat(60, 1), typemap.IntervalHour: big.NewRat(3600, 1),
	typemap.IntervalDay: big.NewRat(secondsPerDay, 1), typemap.IntervalWeek: big.NewRat(7*secondsPerDay, 1),
	typemap.IntervalMonth: scaleUnit(0), typemap.IntervalQuarter: big.NewRat(3, 1), typemap.IntervalYear: big.NewRat(12, 1),
}

// wireNumber describes all that the bytes of t can hold, which may be more than t declares.
func wireNumber(t *typemap.Type) number {
	d, unit := plain, scaleUnit(t.Scale)
	switch k := t.Kind; {
	case k == typemap.Date || k == typemap.Date32:
		d, unit = instant, big.NewRat(secondsPerDay, 1)
	case k == typemap.DateTime || k == typemap.DateTime64:
		d = instant
	case k == typemap.Time || k == typemap.Time64:
		d = duration
	case k.IsInterval() && k <= typemap.IntervalWeek:
		d, unit = duration, intervalUnits[k]
	case k.IsInterval():
		d, unit = months, intervalUnits[k]
	case !k.IsInteger() && k != typemap.Decimal && k != typemap.Bool:
		return number{}
	}
	return newNumber(d, unit, t.Width(), t.Signed())
}

// declaredNumber describes the values that t allows.
func declaredNumber(t *typemap.Type) number {
	n := wireNumber(t)
	switch t.Kind {
	case typemap.Decimal:
		n = n.withPrecision(t.Precision)
	case typemap.Bool:
		n.high = big.NewInt(1)
	}
	return n
}

// arrowNumber describes all that the bytes of dt can hold.
func arrowNumber(dt arrow.DataType) number {
	if kind, ok := typemap.ExtensionKind(dt); ok {
		return wireNumber(&typemap.Type{Kind: kind})
	}
	fixed, ok := column.Storage(dt).(arrow.FixedWidthDataType)
	if !ok {
		return number{}
	}
	width := fixed.Bytes()
	switch dt := fixed.(type) {
	case *arrow.BooleanType:
		return integer(1, false)
	case arrow.DecimalType:
		return newNumber(plain, scaleUnit(int(dt.GetScale())), width, true)
	case *arrow.Date32Type:
		return newNumber(instant, big.NewRat(secondsPerDay, 1), width, true)
	case *arrow.Date64Type:
		return newNumber(instant, scaleUnit(3), width, true)
	case *arrow.TimestampType:
		return newNumber(instant, scaleUnit(3*int(dt.Unit)), width, true)
	case arrow.TemporalWithUnit:
		return newNumber(duration, scaleUnit(3*int(dt.TimeUnit())), width, true)
	}
	if arrow.IsInteger(fixed.ID()) {
		return integer(width, arrow.IsSignedInteger(fixed.ID()))
	}
	return number{}
}

// declaredArrowNumber describes the values that dt allows.
func declaredArrowNumber(dt arrow.DataType) number {
	if decimal, ok := dt.(arrow.DecimalType); ok {
		return arrowNumber(dt).withPrecision(int(decimal.GetPrecision()))
	}
	return arrowNumber(dt)
}

func (n number) read(value []byte) *big.Int {
	digits := slices.Clone(value)
	slices.Reverse(digits)
	v := new(big.Int).SetBytes(digits)
	if n.signed && digits[0] >= 0x80 {
		v.Sub(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return v
}

// putInteger writes v to dst in two's complement, little-endian.
func putInteger(dst []byte, v *big.Int) {
	new(big.Int).Mod(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(dst)))).FillBytes(dst)
	slices.Reverse(dst)
}

func words(v *big.Int) (w [4]uint64) {
	putInteger(kernel.View[byte](w[:]), v)
	return w
}

func (n number) amount(value []byte) *big.Rat {
	return new(big.Rat).Mul(new(big.Rat).SetInt(n.read(value)), n.unit)
}

// describe returns a value as an error shows it.
func (n number) describe(value []byte) string {
	amount := n.amount(value)
	digits, _ := amount.FloatPrec()
	text := amount.FloatString(digits)
	switch n.dimension {
	case instant:
		seconds, rest := new(big.Int).DivMod(amount.Num(), amount.Denom(), new(big.Int))
		if seconds.BitLen() > 40 {
			return text + " seconds after 1970"
		}
		nanos := rest.Div(rest.Mul(rest, pow10(9)), amount.Denom())
		return strings.TrimSuffix(time.Unix(seconds.Int64(), nanos.Int64()).UTC().Format("2006-01-02 15:04:05.999999999 UTC"), " 00:00:00 UTC")
	case duration:
		return text + " seconds"
	case months:
		return text + " months"
	}
	return text
}

// rescaler converts between numbers of one dimension, and refuses what the target cannot hold.
type rescaler struct {
	from, to            number
	multiplier, divisor *big.Int
	floor               bool   // the user asked for a coarser unit
	target              string // for errors, with any way out

	allowed *kernel.Range // nil if every value fits
	narrow  bool          // int64 holds every step
}

func rescale(from, to number, floor bool, target string) conversion {
	ratio := new(big.Rat).Quo(from.unit, to.unit)
	r := &rescaler{from: from, to: to, multiplier: ratio.Num(), divisor: ratio.Denom(), floor: floor, target: target}

	// Both ranges hold 0, so rounding toward it keeps the bounds inside.
	low, high := new(big.Int).Mul(to.low, r.divisor), new(big.Int).Mul(to.high, r.divisor)
	if low.Quo(low, r.multiplier).Cmp(from.low) < 0 {
		low = from.low
	}
	if high.Quo(high, r.multiplier).Cmp(from.high) > 0 {
		high = from.high
	}
	if low.Cmp(from.low) != 0 || high.Cmp(from.high) != 0 {
		r.allowed = &kernel.Range{Low: words(low), Span: words(new(big.Int).Sub(high, low))}
	}
	r.narrow = new(big.Int).Mul(low, r.multiplier).IsInt64() && new(big.Int).Mul(high, r.multiplier).IsInt64() &&
		r.multiplier.IsInt64() && r.divisor.IsInt64()
	return r.convert
}

func (r *rescaler) scales() bool { return r.multiplier.Cmp(r.divisor) != 0 }

func (r *rescaler) convert(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
	c, err := r.checkRange(a, c, at)
	switch {
	case err != nil:
		return nil, err
	case !r.scales():
		return a.Resize(c, r.to.width, r.from.signed), nil
	case r.narrow:
		return r.scaleNarrow(a, c, at)
	}
	return eachFixed(r.to.width, func(dst, value []byte) error {
		v, rest := r.from.read(value), new(big.Int)
		if v.DivMod(v.Mul(v, r.multiplier), r.divisor, rest); rest.Sign() != 0 && !r.floor {
			return r.tooFine(value)
		}
		putInteger(dst, v)
		return nil
	})(a, c, at)
}

// checkRange returns c with zeros for whatever is out of range but not a value.
func (r *rescaler) checkRange(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
	out := c
	for i := 0; r.allowed != nil; i++ {
		found := r.allowed.Outside(c.Data[i*c.Width:], c.Width)
		if found < 0 {
			break
		}
		i += found
		cause := func() error { return fmt.Errorf("%s does not fit %s", r.from.describe(c.Value(i)), r.target) }
		if err := at.refuse(c, i, cause); err != nil {
			return nil, err
		}
		if out == c {
			out = column.NewFixed(append(a.Bytes(len(c.Data))[:0], c.Data...), c.Width).WithValid(c.Valid)
		}
		clear(out.Value(i))
	}
	return out, nil
}

func (r *rescaler) scaleNarrow(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
	in := kernel.View[int64](a.Resize(c, 8, r.from.signed).Data)
	out := column.Make[int64](a, len(in))
	multiplier, divisor := r.multiplier.Int64(), r.divisor.Int64()
	for i, v := range in {
		out[i] = v * multiplier
	}
	for i := 0; i < len(out) && divisor != 1; i++ {
		rest := out[i] % divisor
		out[i] = out[i]/divisor + rest>>63
		if rest != 0 && !r.floor {
			if err := at.refuse(c, i, func() error { return r.tooFine(c.Value(i)) }); err != nil {
				return nil, err
			}
		}
	}
	return a.Resize(column.NewFixed(kernel.View[byte](out), 8).WithValid(c.Valid), r.to.width, true), nil
}

func (r *rescaler) tooFine(value []byte) error {
	return fmt.Errorf("%s is too precise for %s", r.from.describe(value), r.target)
}
