package convert

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

type (
	// formatter appends the text of a value in the wire's form.
	formatter func(dst, value []byte) []byte
	// parser fills dst with the wire's form of text. It fails with errSyntax, errRange or errPrecision.
	parser func(dst, text []byte) error
)

// textRules are what the text of a value depends on, besides its type.
type textRules struct {
	zone string // of DateTime types that name none
	// lenient takes a decimal beyond its precision, as ClickHouse's own may be.
	lenient bool
	// printed means that JSON text is a printer's, which writes each date in one way.
	printed bool
}

// scalarText returns the text form of a scalar of fixed width.
func (r textRules) scalarText(t *typemap.Type) (formatter, parser, error) {
	switch t.Kind {
	case typemap.Float32, typemap.Float64, typemap.BFloat16:
		return formatFloat, parseFloat, nil
	case typemap.Bool:
		return formatBool, parseBool, nil
	case typemap.FixedString:
		return formatFixedString, parseFixedString, nil
	case typemap.UUID:
		return formatUUID, parseUUID, nil
	case typemap.IPv4, typemap.IPv6:
		return formatIP, parseIP, nil
	case typemap.Enum8, typemap.Enum16:
		e := newEnum(t)
		return e.format, e.parse, nil
	case typemap.Date, typemap.Date32, typemap.DateTime, typemap.DateTime64:
		zone, err := loadZone(cmp.Or(t.Zone, r.zone))
		c := newClock(t, zone)
		return c.formatInstant, c.parseInstant, err
	case typemap.Time, typemap.Time64:
		c := newClock(t, nil)
		return c.formatDuration, c.parseDuration, nil
	}
	return formatDecimal(t.Signed(), t.Scale), parseDecimal(r.number(t), t.Scale), nil
}

func (r textRules) number(t *typemap.Type) number {
	if r.lenient {
		return wireNumber(t)
	}
	return declaredNumber(t)
}

func toText(format formatter) conversion {
	return eachBytes(func(dst []byte, c *column.Column, i int) ([]byte, error) { return format(dst, c.Value(i)), nil })
}

func fromText(t *typemap.Type, parse parser) conversion {
	return eachFixed(t.Width(), func(dst, text []byte) error { return parse.explained(t, dst, text) })
}

func (parse parser) explained(t *typemap.Type, dst, text []byte) error {
	if err := parse(dst, text); err != nil {
		return fmt.Errorf("%.100q %w %.200s", text, err, t)
	}
	return nil
}

func formatBool(dst, value []byte) []byte { return strconv.AppendBool(dst, value[0] != 0) }

func parseBool(dst, text []byte) error {
	b, err := strconv.ParseBool(kernel.String(text))
	if dst[0] = 0; err != nil {
		return errSyntax
	} else if b {
		dst[0] = 1
	}
	return nil
}

func formatFixedString(dst, value []byte) []byte {
	return append(dst, bytes.TrimRight(value, "\x00")...)
}

func parseFixedString(dst, text []byte) error {
	if len(text) > len(dst) {
		return errRange
	}
	clear(dst[copy(dst, text):])
	return nil
}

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
		return errSyntax
	}
	for i := 1; i < len(uuidGroups); i++ {
		group := dst[uuidGroups[i-1]:uuidGroups[i]]
		if _, err := hex.Decode(group, text[:2*len(group)]); err != nil {
			return errSyntax
		}
		if text = text[2*len(group):]; dashed && len(text) > 0 {
			if text[0] != '-' {
				return errSyntax
			}
			text = text[1:]
		}
	}
	kernel.Swap64(dst, dst)
	return nil
}

func formatIP(dst, value []byte) []byte {
	if len(value) == 4 {
		return appendIPv4(dst, binary.LittleEndian.Uint32(value))
	}
	if [12]byte(value) == [12]byte{} && value[12]|value[13] != 0 { // ClickHouse writes these as ::1.2.3.4
		return appendIPv4(append(dst, "::"...), binary.BigEndian.Uint32(value[12:]))
	}
	return netip.AddrFrom16([16]byte(value)).AppendTo(dst)
}

// octets has the digits of each byte and a dot, and from bit 32 their length.
var octets = func() (table [256]uint64) {
	for n := range table {
		text := append(strconv.AppendInt(make([]byte, 0, 8), int64(n), 10), '.')
		table[n] = binary.LittleEndian.Uint64(text[:8]) | uint64(len(text))<<32
	}
	return table
}()

// appendIPv4 is several times as fast as netip, whose branches random addresses defeat.
func appendIPv4(dst []byte, address uint32) []byte {
	dst = slices.Grow(dst, 16)
	room, n := dst[len(dst):][:16], 0
	for shift := 24; shift >= 0; shift -= 8 {
		octet := octets[byte(address>>shift)]
		binary.LittleEndian.PutUint32(room[n:], uint32(octet))
		n += int(octet >> 32)
	}
	return dst[:len(dst)+n-1]
}

// readIPv4 takes what appendIPv4 writes, from 8 bytes on. It guesses each octet, and compares it with its text.
func readIPv4(text []byte) (address uint32, ok bool) {
	n := uint(len(text))
	if n < 8 || n > 15 {
		return 0, false
	}
	low, high := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[n-8:])>>8>>(8*(15-n)&63)|'.'<<(8*(n-8)&63)
	var used, wrong uint32
	for range 4 {
		word := uint32(low)
		size := uint32(bits.TrailingZeros32(^word&0x00101010|0x10000000)) + 4 // in bits: digits have bit 4, and a dot has not
		digits := word << ((32 - size) & 31) & 0x0f0f0f
		octet := byte(digits&0xff*100 + digits>>8&0xff*10 + digits>>16)
		wrong |= (word^uint32(octets[octet]))<<((32-size)&31) | (size/8 ^ uint32(octets[octet]>>32))
		address, used = address<<8|uint32(octet), used+size
		low, high = low>>(size&63)|high<<((64-size)&63), high>>(size&63)
	}
	return address, wrong == 0 && uint(used) == 8*(n+1)
}

func parseIP(dst, text []byte) error {
	if address, ok := readIPv4(text); ok && len(dst) == 4 {
		binary.LittleEndian.PutUint32(dst, address)
		return nil
	}
	address, err := netip.ParseAddr(kernel.String(text))
	if err != nil || address.Zone() != "" || len(dst) == 4 && !address.Unmap().Is4() {
		return errSyntax
	}
	all := address.As16()
	if copy(dst, all[:]); len(dst) == 4 {
		binary.LittleEndian.PutUint32(dst, binary.BigEndian.Uint32(all[12:]))
	}
	return nil
}
