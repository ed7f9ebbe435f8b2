package textform

import (
	"bytes"
	"strings"
	"time"
)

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

func (t *timeText) expect(anyOf string) {
	if !t.accept(anyOf) {
		t.bad = true
	}
}

// number reads fewest to most digits, for a number up to highest.
func (t *timeText) number(fewest, most, highest int) (n int) {
	digits := 0
	for ; digits < min(most, len(t.rest)) && t.rest[digits]-'0' <= 9; digits++ {
		n = 10*n + int(t.rest[digits]-'0')
	}
	t.rest = t.rest[digits:]
	t.bad = t.bad || digits < fewest || n > highest
	return n
}

// minutes reads ":mm[:ss[.fraction]]".
func (t *timeText) minutes() (seconds int, fraction []byte) {
	t.expect(":")
	seconds = 60 * t.number(2, 2, 59)
	if t.accept(":") {
		seconds += t.number(2, 2, 59)
	}
	if len(t.rest) > 1 && t.rest[0] == '.' {
		end := len(t.rest) - len(bytes.TrimLeft(t.rest[1:], "0123456789"))
		fraction, t.rest = t.rest[:end], t.rest[end:]
	}
	return seconds, fraction
}

// offset reads "Z" or "+hh[[:]mm[:ss]]", if either is there.
func (t *timeText) offset() (seconds int, found bool) {
	sign := 1
	if t.accept("-") {
		sign = -1
	} else if !t.accept("+") {
		return 0, t.accept("Z")
	}
	seconds = 3600 * t.number(2, 2, 23)
	t.accept(":")
	seconds += 60 * t.number(0, 2, 59)
	if t.accept(":") {
		seconds += t.number(2, 2, 59)
	}
	return sign * seconds, true
}

// Moment is a date as it was written, with any time and offset.
type Moment struct {
	Wall     int64  // seconds since 1970 on its own clock
	Fraction []byte // with its point
	HasTime  bool

	hasOffset bool
	offset    int
}

// ParseMoment reads a date and time as ClickHouse or ISO 8601 write them, such as 2024-03-05T12:00:00.5+01:00.
func ParseMoment(text []byte) (m Moment, ok bool) {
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
	m.Wall = date.Unix()
	m.HasTime = t.accept(" T")
	if m.HasTime {
		hours := t.number(2, 2, 23)
		seconds, fraction := t.minutes()
		m.Wall += int64(3600*hours + seconds)
		m.Fraction = fraction
		m.offset, m.hasOffset = t.offset()
	}
	return m, !t.bad && len(t.rest) == 0 && date.Month() == month
}
