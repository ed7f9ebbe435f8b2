package convert

import (
	"errors"
	"math/big"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

// rounding says what becomes of a value between two units.
type rounding uint8

const (
	exactly    rounding = iota // it is an error
	downward                   // as the clock does: half a second before 1970 is in its last second
	towardZero                 // as if digits were cut off
	toNearest                  // a half goes away from zero
)

// refusal words the error for a value, given a reason such as number.ErrRange.
type refusal func(value string, reason error) error

// refusedBy is the refusal of a ClickHouse type.
func refusedBy(t *typemap.Type) refusal {
	return func(value string, reason error) error { return number.Refusal(value, reason, t) }
}

// refusedWith is the refusal of any type, with its own way out.
func refusedWith(typeName string, advice error) refusal {
	return func(value string, reason error) error {
		return &typemap.ValueError{Value: value, Reason: reason.Error(), Type: typeName, Advice: advice}
	}
}

// rescaler converts between numbers of one dimension, and refuses what the target cannot hold.
//
// From milliseconds in an int64 to DateTime, for instance, it multiplies by 1 and divides by 1,000. It first
// looks for a value outside 0 to 4,294,967,295,000 in one vector pass, so the arithmetic needs no checks.
type rescaler struct {
	from, to            number.Number
	multiplier, divisor *big.Int
	rounding            rounding
	refuse              refusal

	allowed *kernel.Range // nil if every value fits
	narrow  bool          // int64 holds every step
}

func rescale(from, to number.Number, mode rounding, refuse refusal) conversion {
	ratio := new(big.Rat).Quo(from.Unit, to.Unit)
	r := &rescaler{from: from, to: to, multiplier: ratio.Num(), divisor: ratio.Denom(), rounding: mode, refuse: refuse}

	below, above := r.slack()
	low, high := new(big.Int).Mul(to.Low, r.divisor), new(big.Int).Mul(to.High, r.divisor)
	// Both ranges hold 0, so dividing toward it keeps the bounds inside.
	low.Quo(low.Sub(low, below), r.multiplier)
	high.Quo(high.Add(high, above), r.multiplier)
	if low.Cmp(from.Low) < 0 {
		low = from.Low
	}
	if high.Cmp(from.High) > 0 {
		high = from.High
	}
	if low.Cmp(from.Low) != 0 || high.Cmp(from.High) != 0 {
		r.allowed = &kernel.Range{Low: number.Words(low), Span: number.Words(new(big.Int).Sub(high, low))}
	}
	r.narrow = new(big.Int).Mul(low, r.multiplier).IsInt64() && new(big.Int).Mul(high, r.multiplier).IsInt64() &&
		r.multiplier.IsInt64() && r.divisor.IsInt64()
	return r.convert
}

// slack returns how far a value may lie outside the target's range, and still be rounded into it.
func (r *rescaler) slack() (below, above *big.Int) {
	none, almostOne := new(big.Int), new(big.Int).Sub(r.divisor, big.NewInt(1))
	switch r.rounding {
	case downward:
		return none, almostOne
	case towardZero:
		return almostOne, almostOne
	case toNearest:
		underHalf := almostOne.Rsh(almostOne, 1)
		return underHalf, underHalf
	}
	return none, none
}

func (r *rescaler) convert(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
	c, err := r.checkRange(a, c, at)
	switch {
	case err != nil:
		return nil, err
	case r.multiplier.Cmp(r.divisor) == 0:
		return a.Resize(c, r.to.Width, r.from.Signed), nil
	case r.narrow:
		return r.scaleNarrow(a, c, at)
	}
	return eachFixed(r.to.Width, r.scaleWide)(a, c, at)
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
		cause := func() error { return r.refuse(r.from.Describe(c.Value(i)), number.ErrRange) }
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
	in := kernel.View[int64](a.Resize(c, 8, r.from.Signed).Data)
	out := column.Make[int64](a, len(in))
	multiplier, divisor := r.multiplier.Int64(), r.divisor.Int64()
	for i, v := range in {
		out[i] = v * multiplier
	}
	for i := 0; i < len(out) && divisor != 1; i++ {
		rest := out[i] % divisor
		out[i] /= divisor
		switch {
		case rest == 0:
		case r.rounding != exactly:
			size := max(rest, -rest)
			out[i] += r.rounding.step(rest < 0, size >= divisor-size)
		default:
			if err := at.refuse(c, i, func() error { return r.tooFine(c.Value(i)) }); err != nil {
				return nil, err
			}
		}
	}
	return a.Resize(column.NewFixed(kernel.View[byte](out), 8).WithValid(c.Valid), r.to.Width, true), nil
}

func (r *rescaler) scaleWide(dst, value []byte) error {
	v, rest := number.Big(value, r.from.Signed), new(big.Int)
	v.QuoRem(v.Mul(v, r.multiplier), r.divisor, rest)
	if rest.Sign() != 0 {
		if r.rounding == exactly {
			return r.tooFine(value)
		}
		half := new(big.Int).Lsh(rest, 1).CmpAbs(r.divisor) >= 0
		v.Add(v, big.NewInt(r.rounding.step(rest.Sign() < 0, half)))
	}
	number.PutBig(dst, v)
	return nil
}

// step returns what to add to a quotient that was cut toward zero, and had a rest.
func (mode rounding) step(negative, halfOrMore bool) int64 {
	away := mode == toNearest && halfOrMore || mode == downward && negative
	switch {
	case !away:
		return 0
	case negative:
		return -1
	}
	return 1
}

func (r *rescaler) tooFine(value []byte) error {
	return r.refuse(r.from.Describe(value), number.ErrPrecision)
}

// withAdvice returns refuse with a way out for values that are out of range.
func (refuse refusal) withAdvice(advice string) refusal {
	return func(value string, reason error) error {
		err := refuse(value, reason)
		if refused, ok := errors.AsType[*typemap.ValueError](err); ok && refused.Advice == nil {
			refused.Advice = errors.New(advice)
		}
		return err
	}
}
