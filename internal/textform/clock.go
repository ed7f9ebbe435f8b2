package textform

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

// ErrSkipped is the reason for a local time that never was.
var ErrSkipped = errors.New("is skipped by the clocks of its zone, so it is not a valid")

// clock converts the values of a date or time type to text and back.
type clock struct {
	Rules
	zone      *time.Location
	scale     int
	perSecond int64
	low, high int64
}

func newClock(t *typemap.Type, rules Rules) *clock {
	n := number.Wire(t)
	return &clock{
		Rules: rules, scale: t.Scale, perSecond: number.Pow10(t.Scale).Int64(),
		low: n.Low.Int64(), high: n.High.Int64(),
	}
}

func (c *clock) formatDate(dst, value []byte) []byte {
	return time.Unix(number.Small(value, c.low < 0)*number.SecondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
}

func (c *clock) formatInstant(dst, value []byte) []byte {
	ticks := number.Small(value, c.low < 0)
	seconds, fraction := ticks/c.perSecond, ticks%c.perSecond
	if fraction < 0 {
		seconds, fraction = seconds-1, fraction+c.perSecond
	}
	if c.InUTC {
		dst = time.Unix(seconds, 0).UTC().AppendFormat(dst, time.DateTime)
		return append(c.appendFraction(dst, uint64(fraction)), 'Z')
	}
	local := time.Unix(seconds, 0).In(c.zone)
	dst = c.appendFraction(local.AppendFormat(dst, time.DateTime), uint64(fraction))
	if !c.Offsets || c.zone == time.UTC || !isRepeated(local) {
		return dst
	}
	if _, offset := local.Zone(); offset%60 != 0 {
		return local.AppendFormat(dst, "-07:00:00")
	}
	return local.AppendFormat(dst, "-07:00")
}

// isRepeated reports whether the clocks showed the same time before they were put back.
func isRepeated(local time.Time) bool {
	change, _ := local.ZoneBounds()
	if change.IsZero() || local.Unix()-change.Unix() > number.SecondsPerDay {
		return false
	}
	first, _ := firstShowing(local.Unix()+Offset(local.Unix(), local.Location()), local.Location())
	return first != local.Unix()
}

func (c *clock) appendFraction(dst []byte, fraction uint64) []byte {
	if c.scale == 0 {
		return dst
	}
	return appendPadded(append(dst, '.'), fraction, c.scale)
}

func (c *clock) formatDuration(dst, value []byte) []byte {
	ticks := uint64(number.Small(value, true))
	if int64(ticks) < 0 {
		dst, ticks = append(dst, '-'), -ticks
	}
	seconds := ticks / uint64(c.perSecond)
	if seconds < 10*3600 {
		dst = append(dst, '0')
	}
	dst = strconv.AppendUint(dst, seconds/3600, 10)
	dst = appendPadded(append(dst, ':'), seconds/60%60, 2)
	dst = appendPadded(append(dst, ':'), seconds%60, 2)
	return c.appendFraction(dst, ticks%uint64(c.perSecond))
}

func (c *clock) parseDate(dst, text []byte) error {
	m, err := parseSpelled(text)
	if err != nil {
		return err
	}
	day, rest := m.Wall/number.SecondsPerDay, m.Wall%number.SecondsPerDay
	if rest != 0 && !c.Round {
		return number.ErrPrecision
	}
	if rest < 0 {
		day--
	}
	return c.put(dst, day, m.Fraction, 1)
}

func (c *clock) parseInstant(dst, text []byte) error {
	m, ok := ParseMoment(text)
	if !ok {
		var err error
		m, err = parseSpelledOrEpoch(text)
		if err != nil {
			return err
		}
	}
	seconds, exists := m.Wall-int64(m.offset), true
	if !m.HasTime {
		seconds, exists = StartOfDay(m.Wall/number.SecondsPerDay, c.zone)
	} else if !m.hasOffset {
		seconds, exists = firstShowing(m.Wall, c.zone)
	}
	if !exists {
		return ErrSkipped
	}
	return c.put(dst, seconds, m.Fraction, 1)
}

func (c *clock) parseDuration(dst, text []byte) error {
	negative, rest := cutSign(text)
	t := timeText{rest: rest}
	hours := t.number(1, 9, math.MaxInt32)
	seconds, fraction := t.minutes()
	if t.bad || len(t.rest) > 0 {
		return number.ErrSyntax
	}
	sign := int64(1)
	if negative {
		sign = -1
	}
	return c.put(dst, 3600*int64(hours)+int64(seconds), fraction, sign)
}

// put writes whole seconds or days, and the digits of a fraction.
func (c *clock) put(dst []byte, whole int64, fraction []byte, sign int64) error {
	var part magnitude
	if len(fraction) > 0 {
		var err error
		part, _, err = parseDigits(fraction, c.scale)
		if err != nil && (!c.Round || !errors.Is(err, number.ErrPrecision)) {
			return err
		}
	}
	// The sum may fit though the product wraps.
	if max(whole, -whole) >= math.MaxInt64/c.perSecond {
		exact := new(big.Int).Mul(big.NewInt(whole), big.NewInt(c.perSecond))
		exact.Add(exact, big.NewInt(int64(part[0])))
		if !exact.Mul(exact, big.NewInt(sign)).IsInt64() {
			return number.ErrRange
		}
	}
	ticks := sign * (whole*c.perSecond + int64(part[0]))
	if ticks < c.low || ticks > c.high {
		return number.ErrRange
	}
	number.PutSmall(dst, ticks)
	return nil
}
