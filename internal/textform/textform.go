// Package textform prints scalars in the wire's form as ClickHouse's text, and parses text into that form.
package textform

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

type (
	// Formatter appends the text of a value in the wire's form.
	Formatter func(dst, value []byte) []byte
	// Parser fills dst with the wire's form of text. Its error is a reason, such as number.ErrSyntax.
	Parser func(dst, text []byte) error
)

// Rules are what the text of a value depends on, besides its type.
type Rules struct {
	// Zone is that of DateTime types that name none. The default is UTC.
	Zone string
	// Lenient takes a decimal beyond its precision, as ClickHouse's own may be.
	Lenient bool
	// Round rounds numbers and cuts times that have too many digits.
	Round bool
	// Offsets adds the offset to a local time that the clocks show for the second time, so that it reads back.
	Offsets bool
	// InUTC prints every DateTime in UTC with a Z, so that it reads back in a type of any zone.
	InUTC bool
}

// Of returns the text form of a scalar of fixed width. It fails for an unknown time zone.
func (r Rules) Of(t *typemap.Type) (Formatter, Parser, error) {
	switch k := t.Kind; {
	case k.IsFloat():
		return FormatFloat, r.parseFloat, nil
	case k == typemap.Bool:
		return formatBool, parseBool, nil
	case k == typemap.FixedString:
		return FormatFixedString, ParseFixedString, nil
	case k == typemap.UUID:
		return formatUUID, parseUUID, nil
	case k == typemap.IPv4 || k == typemap.IPv6:
		return formatIP, parseIP, nil
	case k.IsEnum():
		return formatEnum(t), parseEnum(t), nil
	case k.IsDate():
		c := newClock(t, r)
		return c.formatDate, c.parseDate, nil
	case k.IsDateTime():
		c := newClock(t, r)
		var err error
		c.zone, err = LoadZone(cmp.Or(t.Zone, r.Zone))
		return c.formatInstant, c.parseInstant, err
	case k.IsTime():
		c := newClock(t, r)
		return c.formatDuration, c.parseDuration, nil
	}
	return FormatDecimal(t.Signed(), t.Scale), parseDecimal(r.Number(t), t.Scale, r.Round), nil
}

// Number describes the values that t takes under these rules.
func (r Rules) Number(t *typemap.Type) number.Number {
	if r.Lenient {
		return number.Wire(t)
	}
	return number.Declared(t)
}

// Explained calls parse, and words its error.
func (parse Parser) Explained(t *typemap.Type, dst, text []byte) error {
	if reason := parse(dst, text); reason != nil {
		return number.Refusal(fmt.Sprintf("%.100q", text), reason, t)
	}
	return nil
}

func formatBool(dst, value []byte) []byte { return strconv.AppendBool(dst, value[0] != 0) }

func parseBool(dst, text []byte) error {
	b, err := strconv.ParseBool(kernel.String(text))
	if err != nil {
		return number.ErrSyntax
	}
	dst[0] = 0
	if b {
		dst[0] = 1
	}
	return nil
}

// FormatFixedString leaves out the zeros that pad a value.
func FormatFixedString(dst, value []byte) []byte {
	return append(dst, bytes.TrimRight(value, "\x00")...)
}

// ParseFixedString pads text with zeros.
func ParseFixedString(dst, text []byte) error {
	if len(text) > len(dst) {
		return number.ErrRange
	}
	clear(dst[copy(dst, text):])
	return nil
}

// formatEnum gives the number for a value without a label.
func formatEnum(t *typemap.Type) Formatter {
	return func(dst, value []byte) []byte {
		n := number.Small(value, true)
		i, found := slices.BinarySearchFunc(t.Labels, int(n), func(l typemap.Label, n int) int { return l.Value - n })
		if !found {
			return strconv.AppendInt(dst, n, 10)
		}
		return append(dst, t.Labels[i].Name...)
	}
}

func parseEnum(t *typemap.Type) Parser {
	byLabel := make(map[string]int, len(t.Labels))
	for _, label := range t.Labels {
		byLabel[label.Name] = label.Value
	}
	return func(dst, text []byte) error {
		value, ok := byLabel[string(text)]
		if !ok {
			return number.ErrSyntax
		}
		number.PutSmall(dst, int64(value))
		return nil
	}
}

// uuidGroups are the bytes at which the groups of a UUID's text start and end.
var uuidGroups = [...]int{0, 4, 6, 8, 10, 16}

func formatUUID(dst, value []byte) []byte {
	var id [16]byte
	kernel.Swap64(id[:], value)
	for i := 1; i < len(uuidGroups); i++ {
		dst = append(hex.AppendEncode(dst, id[uuidGroups[i-1]:uuidGroups[i]]), '-')
	}
	return dst[:len(dst)-1]
}

func parseUUID(dst, text []byte) error {
	dashed := len(text) == 36
	if !dashed && len(text) != 32 {
		return number.ErrSyntax
	}
	for i := 1; i < len(uuidGroups); i++ {
		group := dst[uuidGroups[i-1]:uuidGroups[i]]
		if _, err := hex.Decode(group, text[:2*len(group)]); err != nil {
			return number.ErrSyntax
		}
		text = text[2*len(group):]
		if dashed && len(text) > 0 {
			if text[0] != '-' {
				return number.ErrSyntax
			}
			text = text[1:]
		}
	}
	kernel.Swap64(dst, dst)
	return nil
}
