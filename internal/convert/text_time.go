package convert

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/ch-arrow/charrow/typemap"
)

func loadZone(name string) (*time.Location, error) {
	if offset, fixed := strings.CutPrefix(name, "Fixed/UTC"); fixed {
		if t, err := time.Parse("-07:00:00", offset); err == nil {
			_, seconds := t.Zone()
			return time.FixedZone(name, seconds), nil
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("the time zone %.80q is not in this system's zone database", name)
	}
	return zone, nil
}

// clock converts the values of a date or time type to text and back.
type clock struct {
	kind      typemap.Kind
	zone      *time.Location
	scale     int
	perSecond int64
	low, high int64
}

func newClock(t *typemap.Type, zone *time.Location) *clock {
	n := wireNumber(t)
	return &clock{t.Kind, zone, t.Scale, pow10(t.Scale).Int64(), n.low.Int64(), n.high.Int64()}
}

func (c *clock) isDate() bool { return c.kind == typemap.Date || c.kind == typemap.Date32 }

func (c *clock) formatInstant(dst, value []byte) []byte {
	ticks := smallInteger(value, c.low < 0)
	if c.isDate() {
		return time.Unix(ticks*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
	}
	fraction := ticks % c.perSecond
	seconds := ticks/c.perSecond + fraction>>63
	dst = time.Unix(seconds, 0).In(c.zone).AppendFormat(dst, time.DateTime)
	return c.appendFraction(dst, uint64(fraction+c.perSecond&(fraction>>63)))
}

func (c *clock) appendFraction(dst []byte, fraction uint64) []byte {
	if c.scale == 0 {
		return dst
	}
	return appendPadded(append(dst, '.'), fraction, c.scale)
}

func (c *clock) formatDuration(dst, value []byte) []byte {
	ticks := uint64(smallInteger(value, true))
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

// timeText reads the parts of a date or time. After a mistake, bad is set.
type timeText struct {
	rest []byte
	bad  bool
}

func (t *timeText) accept(anyOf string) bool {
	found := len(t.rest) > 0 && strings.IndexByte(anyOf, t.rest[0]) >= 0
	if found {
		t.rest = t.rest[1:]
	}
	return found
}

func (t *timeText) expect(anyOf string) { t.bad = !t.accept(anyOf) || t.bad }

func (t *timeText) number(fewest, most, highest int) (n int) {
	digits := 0
	for ; digits < min(most, len(t.rest)) && t.rest[digits]-'0' <= 9; digits++ {
		n = 10*n + int(t.rest[digits]-'0')
	}
	t.rest, t.bad = t.rest[digits:], t.bad || digits < fewest || n > highest
	return n
}

// minutes reads ":mm[:ss[.fraction]]".
func (t *timeText) minutes() (seconds int, fraction []byte) {
	t.expect(":")
	if seconds = 60 * t.number(2, 2, 59); t.accept(":") {
		seconds += t.number(2, 2, 59)
	}
	if len(t.rest) > 1 && t.rest[0] == '.' {
		end := len(t.rest) - len(bytes.TrimLeft(t.rest[1:], "0123456789"))
		fraction, t.rest = t.rest[:end], t.rest[end:]
	}
	return seconds, fraction
}

// moment is a date as it was written, with any time and offset.
type moment struct {
	wall      int64 // seconds since 1970 on its own clock
	fraction  []byte
	hasTime   bool
	hasOffset bool
	offset    int
}

func parseMoment(text []byte) (m moment, ok bool) {
	t := timeText{rest: text}
	year := t.number(4, 4, 9999)
	t.expect("-/")
	month := time.Month(t.number(1, 2, 12))
	t.expect("-/")
	day := t.number(1, 2, 31)
	if t.bad {
		return m, false
	}
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	m.wall = date.Unix()
	if m.hasTime = t.accept(" T"); m.hasTime {
		hours := t.number(2, 2, 23)
		seconds, fraction := t.minutes()
		m.wall, m.fraction = m.wall+int64(3600*hours+seconds), fraction

		sign := 1
		if bytes.HasPrefix(t.rest, []byte("-")) {
			sign = -1
		}
		if m.hasOffset = t.accept("+-"); m.hasOffset {
			hours = t.number(2, 2, 23)
			t.accept(":")
			m.offset = sign * (3600*hours + 60*t.number(0, 2, 59))
		} else {
			m.hasOffset = t.accept("Z")
		}
	}
	return m, !t.bad && len(t.rest) == 0 && date.Month() == month
}

// in returns the first instant at which the clocks of a zone show m. Where they skip it, it fails.
func (m moment) in(zone *time.Location) (seconds int64, ok bool) {
	if m.hasOffset || zone == time.UTC {
		return m.wall - int64(m.offset), true
	}
	offsetAt := func(seconds int64) int64 {
		_, offset := time.Unix(seconds, 0).In(zone).Zone()
		return int64(offset)
	}
	for _, near := range [...]int64{m.wall - secondsPerDay, m.wall + secondsPerDay} {
		if offset := offsetAt(near); offsetAt(m.wall-offset) == offset {
			return m.wall - offset, true
		}
	}
	return 0, false
}

func (c *clock) parseInstant(dst, text []byte) error {
	m, ok := parseMoment(text)
	if !ok {
		return errSyntax
	}
	if c.isDate() {
		if m.wall%secondsPerDay != 0 {
			return errPrecision
		}
		return c.put(dst, m.wall/secondsPerDay, m.fraction, 1)
	}
	seconds, ok := m.in(c.zone)
	if !ok {
		return errSyntax
	}
	return c.put(dst, seconds, m.fraction, 1)
}

func (c *clock) parseDuration(dst, text []byte) error {
	negative, rest := cutSign(text)
	t := timeText{rest: rest}
	hours := t.number(1, 9, math.MaxInt32)
	seconds, fraction := t.minutes()
	if t.bad || len(t.rest) > 0 {
		return errSyntax
	}
	sign := int64(1)
	if negative {
		sign = -1
	}
	return c.put(dst, 3600*int64(hours)+int64(seconds), fraction, sign)
}

func (c *clock) put(dst []byte, whole int64, fraction []byte, sign int64) error {
	var part magnitude
	if len(fraction) > 0 {
		var err error
		if part, err = parseDigits(fraction, c.scale); err != nil {
			return err
		}
	}
	// The sum may fit though the product wraps.
	if max(whole, -whole) >= math.MaxInt64/c.perSecond {
		exact := new(big.Int).Mul(big.NewInt(whole), big.NewInt(c.perSecond))
		if !exact.Mul(exact.Add(exact, big.NewInt(int64(part[0]))), big.NewInt(sign)).IsInt64() {
			return errRange
		}
	}
	ticks := sign * (whole*c.perSecond + int64(part[0]))
	if ticks < c.low || ticks > c.high {
		return errRange
	}
	putSmallInteger(dst, ticks)
	return nil
}
