package digest

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/go-faster/city"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// nullHash stands for a NULL, whatever lies under it.
const nullHash = 1

// hashInteger is ClickHouse's intHash64, which is how its cityHash64 takes a number.
func hashInteger(x uint64) uint64 {
	x ^= 0x4cf2d2baae6da887
	x = (x ^ x>>33) * 0xff51afd7ed558ccd
	x = (x ^ x>>33) * 0xc4ceb9fe1a85ec53
	return x ^ x>>33
}

func hashIntegers[T uint8 | uint16 | uint32 | uint64](dst []uint64, values []T) {
	for i, x := range values[:len(dst)] {
		dst[i] = hashInteger(uint64(x))
	}
}

// combine is CityHash's Hash128to64, with which cityHash64 takes in each further argument or element.
func combine(before, next uint64) uint64 {
	const multiplier = 0x9ddfea08eb382d69
	x := (before ^ next) * multiplier
	x = (next ^ x ^ x>>47) * multiplier
	return (x ^ x>>47) * multiplier
}

func combineAll(dst, next []uint64) {
	for i, hash := range next {
		dst[i] = combine(dst[i], hash)
	}
}

// hashValues returns the hash of each value, however it is laid out. numbers says how to take fixed-width values.
// For scalars and lists of them, it is the server's cityHash64.
func hashValues(a *column.Arena, c *column.Column, numbers bool) []uint64 {
	hashes := column.MakeScratch[uint64](a, c.Len)
	switch c.Shape {
	case column.Dictionary:
		if entries := hashValues(a, c.Children[0], numbers); len(entries) > 0 { // else all are NULL
			for i, key := range c.Index[:c.Len] {
				hashes[i] = entries[key]
			}
		}
	case column.List:
		elements := hashValues(a, c.Children[0], numbers)
		for i := range hashes {
			lo, hi := c.Span(i)
			hash := hashInteger(uint64(hi - lo))
			for _, element := range elements[lo:hi] {
				hash = combine(hash, element)
			}
			hashes[i] = hash
		}
	case column.Struct:
		clear(hashes)
		for _, field := range c.Children {
			combineAll(hashes, hashValues(a, field, numbers))
		}
	case column.Union:
		hashMembers(a, hashes, c)
	case column.Fixed, column.Bytes:
		hashScalars(hashes, c, numbers)
	}
	if c.Valid != nil || c.Shape == column.Null || c.Shape == column.Union {
		for i := range hashes {
			if c.IsNull(i) {
				hashes[i] = nullHash
			}
		}
	}
	return hashes
}

func hashScalars(dst []uint64, c *column.Column, numbers bool) {
	switch {
	case !numbers:
		for i := range dst {
			dst[i] = city.CH64(c.Value(i))
		}
	case c.Width == 1:
		hashIntegers(dst, c.Data)
	case c.Width == 2:
		hashIntegers(dst, kernel.View[uint16](c.Data))
	case c.Width == 4:
		hashIntegers(dst, kernel.View[uint32](c.Data))
	default:
		hashIntegers(dst, kernel.View[uint64](c.Data))
	}
}

func hashMembers(a *column.Arena, dst []uint64, c *column.Column) {
	members := make([][]uint64, len(c.Children))
	for code, member := range c.Children {
		members[code] = hashValues(a, member, false)
	}
	for i, code := range c.Codes[:c.Len] {
		if code >= 0 {
			dst[i] = combine(hashInteger(uint64(code)), members[code][c.Index[i]])
		}
	}
}

// prefixed is the size of items that each have their length in front.
const prefixed = -1

// itemSize returns the size of the members with which the state of a set ends, or 0 if t is no such state.
// A size that divides the true one will do.
func itemSize(t *typemap.Type) int {
	if t.Kind != typemap.AggregateFunction || len(t.Elems) == 0 {
		return 0
	}
	const hashSize = 16
	argument := plain(t.Elems[0].NotNull())
	width := argument.Width()
	switch strings.TrimSuffix(t.Function, "If") {
	case "uniq", "uniqCombined", "uniqCombined64":
		return 4
	case "uniqExact":
		if slices.Contains([]int{1, 2, 4, 8}, width) {
			return width
		}
		return hashSize
	case "groupUniqArray":
		if isNumber(argument) || argument.Kind.IsInteger() || argument.Kind == typemap.IPv4 {
			return width
		}
		return prefixed
	}
	return 0
}

// hashSets adds up the hashes of each state's members, so that their order does not count.
func hashSets(a *column.Arena, states *column.Column, size int) []uint64 {
	hashes := column.MakeScratch[uint64](a, states.Len)
	for i := range hashes {
		if size == prefixed {
			hashes[i] = hashPrefixedItems(states.Value(i))
		} else {
			hashes[i] = hashItems(states.Value(i), size)
		}
	}
	return hashes
}

// hashItems cuts from the end, as the size of what comes before the members is not known.
func hashItems(state []byte, size int) (sum uint64) {
	for end := len(state); end > 0; end -= size {
		sum += hashInteger(city.CH64(state[max(0, end-size):end]))
	}
	return sum
}

// hashPrefixedItems takes a state that is not a count and as many items as it is.
func hashPrefixedItems(state []byte) (sum uint64) {
	count, at := binary.Uvarint(state)
	for ; count > 0 && at > 0; count-- {
		size, n := binary.Uvarint(state[at:])
		if n <= 0 || size > uint64(len(state)-at-n) {
			break
		}
		at += n + int(size)
		sum += hashInteger(city.CH64(state[at-int(size) : at]))
	}
	if count > 0 || at != len(state) {
		return city.CH64(state)
	}
	return sum
}
