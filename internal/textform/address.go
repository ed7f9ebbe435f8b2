package textform

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
)

func formatIP(dst, value []byte) []byte {
	if len(value) == 4 {
		return appendIPv4(dst, binary.LittleEndian.Uint32(value))
	}
	if [12]byte(value) == [12]byte{} && value[12]|value[13] != 0 { // ClickHouse writes these as ::1.2.3.4
		return appendIPv4(append(dst, "::"...), binary.BigEndian.Uint32(value[12:]))
	}
	if [12]byte(value) == [12]byte{10: 0xff, 11: 0xff} {
		return appendIPv4(append(dst, "::ffff:"...), binary.BigEndian.Uint32(value[12:]))
	}
	return appendIPv6(dst, (*[16]byte)(value))
}

// zeroRuns has, for each set of groups that are 0, the first of their longest runs. A run has at least two.
var zeroRuns = func() (table [256]struct{ start, end int }) {
	for set := range table {
		for start := range 8 {
			length := bits.TrailingZeros(^uint(set >> start))
			if run := &table[set]; length > max(1, run.end-run.start) {
				run.start, run.end = start, start+length
			}
		}
	}
	return table
}()

// appendIPv6 writes what netip does, but without a branch for each digit.
func appendIPv6(dst []byte, address *[16]byte) []byte {
	var groups [8]uint32
	var zeros uint8
	for i := range groups {
		groups[i] = uint32(binary.BigEndian.Uint16(address[2*i:]))
		zeros |= uint8((groups[i]-1)>>31) << i
	}
	run := zeroRuns[zeros]
	if run.end == 0 {
		dst = appendGroups(dst, groups[:])
		return dst[:len(dst)-1]
	}
	if run.start == 0 {
		dst = append(dst, ':')
	}
	dst = append(appendGroups(dst, groups[:run.start]), ':')
	if run.end == len(groups) {
		return dst
	}
	dst = appendGroups(dst, groups[run.end:])
	return dst[:len(dst)-1]
}

// appendGroups ends each group with a colon.
func appendGroups(dst []byte, groups []uint32) []byte {
	const digits = "0123456789abcdef"
	n := len(dst)
	dst = slices.Grow(dst, 48)[:n+48]
	for _, g := range groups {
		text := uint64(digits[g>>12&15]) | uint64(digits[g>>8&15])<<8 | uint64(digits[g>>4&15])<<16 |
			uint64(digits[g&15])<<24 | ':'<<32
		leadingZeros := bits.LeadingZeros16(uint16(g)|1) / 4
		binary.LittleEndian.PutUint64(dst[n:], text>>(8*leadingZeros&63))
		n += 5 - leadingZeros
	}
	return dst[:n]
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
	room := (*[16]byte)(dst[len(dst):][:16])
	put := func(n uint64, octet byte) uint64 {
		binary.LittleEndian.PutUint32(room[min(n, 12):], uint32(octets[octet]))
		return n + octets[octet]>>32
	}
	n := put(put(0, byte(address>>24)), byte(address>>16))
	n = put(put(n, byte(address>>8)), byte(address))
	return dst[:len(dst)+int(n)-1]
}

// readIPv4 takes what appendIPv4 writes, from 8 bytes on. Parquet has addresses as text, so a load parses each.
// On random ones BenchmarkParseIPv4 takes 17 ns with it, and 32 ns with netip alone (AMD EPYC, Go 1.26).
//
// It guesses each octet without a branch, and compares it with its text. In "10.0.0.25", the word "10.0" has
// its dot in the third byte, so its digits are shifted to 0 1 0 and give 10, whose text "10." the word starts with.
func readIPv4(text []byte) (address uint32, ok bool) {
	n := uint(len(text))
	if n < 8 || n > 15 {
		return 0, false
	}
	// The text and one more dot, in two words.
	low := binary.LittleEndian.Uint64(text)
	high := binary.LittleEndian.Uint64(text[n-8:])>>8>>(8*(15-n)&63) | '.'<<(8*(n-8)&63)
	var used, wrong uint32
	for range 4 {
		word := uint32(low)
		// The bits up to the end of the first dot: digits have bit 4, and a dot has not.
		size := uint32(bits.TrailingZeros32(^word&0x00101010|0x10000000)) + 4
		digits := word << ((32 - size) & 31) & 0x0f0f0f
		octet := byte(digits&0xff*100 + digits>>8&0xff*10 + digits>>16)
		wrong |= (word^uint32(octets[octet]))<<((32-size)&31) | (size/8 ^ uint32(octets[octet]>>32))
		address, used = address<<8|uint32(octet), used+size
		low, high = low>>(size&63)|high<<((64-size)&63), high>>(size&63)
	}
	return address, wrong == 0 && uint(used) == 8*(n+1)
}

func parseIP(dst, text []byte) error {
	if len(dst) == 16 && readIPv6((*[16]byte)(dst), text) {
		return nil
	}
	if address, ok := readIPv4(text); ok && len(dst) == 4 {
		binary.LittleEndian.PutUint32(dst, address)
		return nil
	}
	return parseAnyIP(dst, text)
}

// hexValues has the value of each hexadecimal digit, and -1 for any other byte.
var hexValues = func() (table [256]int8) {
	for c := range table {
		table[c] = int8(strings.IndexRune("0123456789abcdef", unicode.ToLower(rune(c))))
	}
	return table
}()

// readIPv6 takes groups of digits with up to one "::", and a mapped IPv4 address.
// It is several times as fast as netip, as it takes a full group in one step.
func readIPv6(dst *[16]byte, text []byte) bool {
	const mapped = "::ffff:"
	*dst = [16]byte{}
	if len(text) > len(mapped) && string(text[:len(mapped)]) == mapped {
		address, ok := readIPv4(text[len(mapped):])
		binary.BigEndian.PutUint64(dst[8:], 0xffff<<32|uint64(address))
		return ok
	}
	filled, gap := 0, -1
	if len(text) >= 2 && string(text[:2]) == "::" {
		gap, text = 0, text[2:]
	}
	for len(text) > 0 {
		group, digits := readGroup(text)
		if digits == 0 || filled == len(dst) {
			return false
		}
		binary.BigEndian.PutUint16(dst[filled:], group)
		filled, text = filled+2, text[digits:]
		switch {
		case len(text) == 0:
		case len(text) == 1 || text[0] != ':':
			return false
		case text[1] == ':' && gap < 0:
			gap, text = filled, text[2:]
		default:
			text = text[1:]
		}
	}
	if gap < 0 || filled == len(dst) {
		return gap < 0 && filled == len(dst)
	}
	zeros := len(dst) - filled
	copy(dst[gap+zeros:], dst[gap:filled])
	clear(dst[gap : gap+zeros])
	return true
}

// readGroup reads up to four hexadecimal digits.
func readGroup(text []byte) (group uint16, digits int) {
	if len(text) >= 4 {
		digit := func(i int) int { return int(hexValues[text[i]]) }
		if all := digit(0)<<12 | digit(1)<<8 | digit(2)<<4 | digit(3); all >= 0 {
			return uint16(all), 4
		}
	}
	for ; digits < len(text) && hexValues[text[digits]] >= 0; digits++ {
		group = group<<4 | uint16(hexValues[text[digits]])
	}
	return group, digits
}

func parseAnyIP(dst, text []byte) error {
	address, err := netip.ParseAddr(kernel.String(text))
	if err != nil || address.Zone() != "" || len(dst) == 4 && !address.Unmap().Is4() {
		return number.ErrSyntax
	}
	all := address.As16()
	copy(dst, all[:])
	if len(dst) == 4 {
		binary.LittleEndian.PutUint32(dst, binary.BigEndian.Uint32(all[12:]))
	}
	return nil
}
