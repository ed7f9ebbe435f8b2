// Package number describes the integers that stand for amounts, on ClickHouse's side and on Arrow's,
// and reads and writes single numbers in the wire's form.
package number

import (
	"math/big"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/typemap"
)

// Dimension is what a number counts. Numbers convert only within one.
type Dimension uint8

// The dimensions. None is that of a type that is no such number.
const (
	None Dimension = iota
	Plain
	Instant  // seconds since 1970
	Duration // seconds
	Months
)

// Number describes integers that stand for a multiple of a unit: integers, decimals, dates, times and intervals.
// Decimal(9, 2), for instance, is Plain with the unit 1/100, and Date is an Instant with the unit 86,400.
type Number struct {
	Dimension Dimension
	Unit      *big.Rat
	Width     int
	Signed    bool
	Low, High *big.Int // of the integers
}

// SecondsPerDay is the unit of dates.
const SecondsPerDay = 24 * 60 * 60

// Pow10 returns ten to the power of n.
func Pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// ScaleUnit returns the unit of a number with scale digits after the point.
func ScaleUnit(scale int) *big.Rat {
	if scale < 0 {
		return new(big.Rat).SetInt(Pow10(-scale))
	}
	return new(big.Rat).SetFrac(big.NewInt(1), Pow10(scale))
}

func times(n int64) *big.Rat { return big.NewRat(n, 1) }

// New returns the Number that may have any integer of a width.
func New(d Dimension, unit *big.Rat, width int, signed bool) Number {
	n := Number{Dimension: d, Unit: unit, Width: width, Signed: signed, Low: new(big.Int), High: new(big.Int)}
	n.High.SetBit(n.High, 8*width, 1)
	if signed {
		n.High.Rsh(n.High, 1)
		n.Low.Neg(n.High)
	}
	n.High.Sub(n.High, big.NewInt(1))
	return n
}

// Integer describes plain integers.
func Integer(width int, signed bool) Number { return New(Plain, times(1), width, signed) }

func (n Number) withPrecision(digits int) Number {
	n.High = new(big.Int).Sub(Pow10(digits), big.NewInt(1))
	n.Low = new(big.Int).Neg(n.High)
	return n
}

// Between returns n without the amounts below low, and without those from high on.
func (n Number) Between(low, high int64) Number {
	count := func(amount int64) *big.Int {
		units := new(big.Rat).Quo(times(amount), n.Unit)
		return new(big.Int).Quo(units.Num(), units.Denom())
	}
	if lowest := count(low); lowest.Cmp(n.Low) > 0 {
		n.Low = lowest
	}
	if highest := new(big.Int).Sub(count(high), big.NewInt(1)); highest.Cmp(n.High) < 0 {
		n.High = highest
	}
	return n
}

var intervals = map[typemap.Kind]struct {
	dimension Dimension
	unit      *big.Rat
}{
	typemap.IntervalNanosecond:  {Duration, ScaleUnit(9)},
	typemap.IntervalMicrosecond: {Duration, ScaleUnit(6)},
	typemap.IntervalMillisecond: {Duration, ScaleUnit(3)},
	typemap.IntervalSecond:      {Duration, times(1)},
	typemap.IntervalMinute:      {Duration, times(60)},
	typemap.IntervalHour:        {Duration, times(3600)},
	typemap.IntervalDay:         {Duration, times(SecondsPerDay)},
	typemap.IntervalWeek:        {Duration, times(7 * SecondsPerDay)},
	typemap.IntervalMonth:       {Months, times(1)},
	typemap.IntervalQuarter:     {Months, times(3)},
	typemap.IntervalYear:        {Months, times(12)},
}

// Wire describes all that the bytes of t can hold, which may be more than t declares.
func Wire(t *typemap.Type) Number {
	d, unit := Plain, ScaleUnit(t.Scale)
	switch k := t.Kind; {
	case k.IsDate():
		d, unit = Instant, times(SecondsPerDay)
	case k.IsDateTime():
		d = Instant
	case k.IsTime():
		d = Duration
	case k.IsInterval():
		d, unit = intervals[k].dimension, intervals[k].unit
	case !k.IsInteger() && k != typemap.Decimal && k != typemap.Bool:
		return Number{}
	}
	return New(d, unit, t.Width(), t.Signed())
}

// Declared describes the values that t allows.
func Declared(t *typemap.Type) Number {
	n := Wire(t)
	switch t.Kind {
	case typemap.Decimal:
		n = n.withPrecision(t.Precision)
	case typemap.Bool:
		n.High = big.NewInt(1)
	}
	return n
}

// Arrow describes all that the bytes of dt can hold.
func Arrow(dt arrow.DataType) Number {
	if kind, ok := typemap.ExtensionKind(dt); ok {
		return Wire(&typemap.Type{Kind: kind})
	}
	fixed, ok := column.Storage(dt).(arrow.FixedWidthDataType)
	if !ok {
		return Number{}
	}
	width := fixed.Bytes()
	switch dt := fixed.(type) {
	case *arrow.BooleanType:
		return Integer(1, false)
	case arrow.DecimalType:
		return New(Plain, ScaleUnit(int(dt.GetScale())), width, true)
	case *arrow.Date32Type:
		return New(Instant, times(SecondsPerDay), width, true)
	case *arrow.Date64Type:
		return New(Instant, ScaleUnit(3), width, true)
	case *arrow.TimestampType:
		return New(Instant, ScaleUnit(3*int(dt.Unit)), width, true)
	case arrow.TemporalWithUnit:
		return New(Duration, ScaleUnit(3*int(dt.TimeUnit())), width, true)
	}
	if arrow.IsInteger(fixed.ID()) {
		return Integer(width, arrow.IsSignedInteger(fixed.ID()))
	}
	return Number{}
}

// DeclaredArrow describes the values that dt allows.
func DeclaredArrow(dt arrow.DataType) Number {
	if decimal, ok := dt.(arrow.DecimalType); ok {
		return Arrow(dt).withPrecision(int(decimal.GetPrecision()))
	}
	return Arrow(dt)
}

// Amount returns what a value stands for.
func (n Number) Amount(value []byte) *big.Rat {
	return new(big.Rat).Mul(new(big.Rat).SetInt(Big(value, n.Signed)), n.Unit)
}

// Describe returns a value as an error shows it.
func (n Number) Describe(value []byte) string {
	amount := n.Amount(value)
	digits, _ := amount.FloatPrec()
	text := amount.FloatString(digits)
	switch n.Dimension {
	case Instant:
		moment, ok := AsTime(amount)
		count := Big(value, n.Signed)
		switch {
		case !ok && count.CmpAbs(n.High) == 0 && count.Sign() < 0: // as DuckDB writes them
			return "-infinity"
		case !ok && count.CmpAbs(n.High) == 0:
			return "infinity"
		case !ok:
			return text + " seconds after 1970"
		}
		return strings.TrimSuffix(moment.UTC().Format("2006-01-02 15:04:05.999999999 UTC"), " 00:00:00 UTC")
	case Duration:
		return text + " seconds"
	case Months:
		return text + " months"
	}
	return text
}

// AsTime returns the time of an Instant's amount, unless that is tens of thousands of years away.
func AsTime(amount *big.Rat) (time.Time, bool) {
	seconds, rest := new(big.Int).DivMod(amount.Num(), amount.Denom(), new(big.Int))
	nanos := rest.Div(rest.Mul(rest, Pow10(9)), amount.Denom())
	return time.Unix(seconds.Int64(), nanos.Int64()), seconds.BitLen() <= 40
}
