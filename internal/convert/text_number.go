package convert

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"

	"github.com/ch-arrow/charrow/internal/kernel"
)

var (
	errSyntax    = errors.New("is not a valid")
	errRange     = errors.New("does not fit")
	errPrecision = errors.New("is too precise for")
)

// magnitude is an unsigned 256-bit integer, lowest word first.
type magnitude [4]uint64

func (m *magnitude) negate() {
	var borrow uint64
	for i := range m {
		m[i], borrow = bits.Sub64(0, m[i], borrow)
	}
}

// push appends a digit of a base up to 2^30, and reports whether the result fits.
func (m *magnitude) push(base, digit uint64) bool {
	if m[0]>>33|m[1]|m[2]|m[3] == 0 {
		m[0] = base*m[0] + digit
		return true
	}
	for i := range m {
		high, low := bits.Mul64(m[i], base)
		m[i], digit = bits.Add64(low, digit, 0)
		digit += high
	}
	return digit == 0
}

func (m *magnitude) exceeds(limit *magnitude) bool {
	var borrow uint64
	for i := range m {
		_, borrow = bits.Sub64(limit[i], m[i], borrow)
	}
	return borrow != 0
}

func (m *magnitude) appendDigits(dst []byte) []byte {
	if m[1]|m[2]|m[3] == 0 {
		return strconv.AppendUint(dst, m[0], 10)
	}
	const chunk, chunkDigits = 1e18, 18
	var rest uint64
	for i := len(m) - 1; i >= 0; i-- {
		m[i], rest = bits.Div64(rest, m[i], chunk)
	}
	return appendPadded(m.appendDigits(dst), rest, chunkDigits)
}

func appendPadded(dst []byte, n uint64, digits int) []byte {
	start := len(dst)
	dst = slices.Grow(dst, digits)[:start+digits]
	for i := len(dst) - 1; i >= start; i-- {
		dst[i], n = byte('0'+n%10), n/10
	}
	return dst
}

// smallInteger reads an integer of up to 8 bytes.
func smallInteger(value []byte, signed bool) int64 {
	var n uint64
	switch len(value) {
	case 8:
		return kernel.View[int64](value)[0]
	case 4:
		n = uint64(kernel.View[uint32](value)[0])
	case 2:
		n = uint64(kernel.View[uint16](value)[0])
	default:
		n = uint64(value[0])
	}
	if spare := 64 - 8*len(value); signed {
		return int64(n<<spare) >> spare
	}
	return int64(n)
}

func putSmallInteger(dst []byte, n int64) {
	for i := range dst {
		dst[i], n = byte(n), n>>8
	}
}

// formatDecimal prints integers of any width that have scale digits after the point, less trailing zeros.
func formatDecimal(signed bool, scale int) formatter {
	return func(dst, value []byte) []byte {
		if scale == 0 && (len(value) < 8 || len(value) == 8 && signed) {
			return strconv.AppendInt(dst, smallInteger(value, signed), 10)
		}
		var m magnitude
		negative := signed && value[len(value)-1] >= 0x80
		if negative {
			m, dst = magnitude{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}, append(dst, '-')
		}
		if copy(kernel.View[byte](m[:]), value); negative {
			m.negate()
		}
		start := len(dst)
		if dst = m.appendDigits(dst); scale == 0 {
			return dst
		}
		for len(dst)-start <= scale {
			dst = slices.Insert(dst, start, '0')
		}
		dst = slices.Insert(dst, len(dst)-scale, '.')
		return bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
	}
}

// parseDecimal undoes formatDecimal. It also takes a plus sign and an exponent.
func parseDecimal(n number, scale int) parser {
	highest, lowest := magnitude(words(n.high)), magnitude(words(new(big.Int).Neg(n.low)))
	return func(dst, text []byte) error {
		negative, text := cutSign(text)
		m, err := parseDigits(text, scale)
		if err != nil {
			if i := bytes.IndexAny(text, "eE"); i >= 0 {
				m, err = parseScientific(text[:i], text[i+1:], scale)
			}
		}
		switch {
		case err != nil:
			return err
		case negative && m.exceeds(&lowest), !negative && m.exceeds(&highest):
			return errRange
		case negative:
			m.negate()
		}
		copy(dst, kernel.View[byte](m[:]))
		return nil
	}
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func parseScientific(digits, exponent []byte, scale int) (magnitude, error) {
	shift, err := strconv.ParseInt(string(exponent), 10, 16)
	if err != nil {
		return magnitude{}, errSyntax
	}
	return parseDigits(digits, scale+int(shift))
}

// eightDigits returns the number that the first eight bytes of text spell, if they are all digits.
func eightDigits(text []byte) (uint64, bool) {
	const ones = 0x0101010101010101
	word := binary.LittleEndian.Uint64(text) ^ '0'*ones
	ok := (word|(word+6*ones))&(0xf0*ones) == 0
	word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
	word = (word*100 + word>>16) & 0x0000ffff0000ffff
	return (word*10000 + word>>32) & 0xffffffff, ok
}

// parseDigits returns digits with an optional point, times ten to the power of shift.
func parseDigits(text []byte, shift int) (m magnitude, err error) {
	point := bytes.IndexByte(text, '.')
	if len(text) == 0 || len(text) == 1 && point == 0 {
		return m, errSyntax
	}
	wanted := shift + len(text) // the digits before the shifted point
	if point >= 0 {
		wanted = shift + point
	}
	for ; wanted >= 8 && len(text) >= 8; text, point, wanted = text[8:], point-8, wanted-8 {
		eight, ok := eightDigits(text)
		if !ok {
			break
		}
		if !m.push(1e8, eight) {
			return m, errRange
		}
	}
	for i, c := range text {
		switch {
		case i == point:
			continue
		case c < '0' || c > '9':
			return m, errSyntax
		case wanted <= 0 && c != '0':
			err = errPrecision
		case wanted > 0 && !m.push(10, uint64(c-'0')):
			return m, errRange
		}
		wanted--
	}
	for ; wanted > 0 && m != (magnitude{}); wanted-- {
		if !m.push(10, 0) {
			return m, errRange
		}
	}
	return m, err
}

// readFloat reads a BFloat16, a Float32 or a Float64, by its width.
func readFloat(value []byte) float64 {
	if len(value) == 8 {
		return kernel.View[float64](value)[0]
	}
	return float64(math.Float32frombits(uint32(smallInteger(value, false)) << (32 - 8*len(value))))
}

// quietNaN is the NaN of ClickHouse's own parser.
const quietNaN = 0x7ff8 << 48

// putFloat undoes readFloat. It fails unless the result prints as f does.
func putFloat(dst []byte, f float64) error {
	if len(dst) == 8 {
		putSmallInteger(dst, int64(math.Float64bits(f)))
		return nil
	}
	single := float32(f)
	if float64(single) != f && !math.IsNaN(f) {
		var text [32]byte
		if math.IsInf(float64(single), 0) {
			return errRange
		}
		if back, _ := strconv.ParseFloat(kernel.String(strconv.AppendFloat(text[:0], float64(single), 'g', -1, 32)), 64); back != f {
			return errPrecision
		}
	}
	pattern := math.Float32bits(single)
	if len(dst) == 2 && uint16(pattern) != 0 && !math.IsNaN(f) {
		return errPrecision
	}
	putSmallInteger(dst, int64(pattern>>(32-8*len(dst))))
	return nil
}

// formatFloat keeps ".0" on a whole number, so that it is inferred as a float again.
func formatFloat(dst, value []byte) []byte {
	f, size := readFloat(value), max(32, 8*len(value))
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, size)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(dst, f, 'f', -1, size), ".0"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, size)
}

// parseFloat gives the nearest float, which is what decimal text means.
func parseFloat(dst, text []byte) error {
	f, err := strconv.ParseFloat(kernel.String(text), max(32, 8*len(dst)))
	switch {
	case errors.Is(err, strconv.ErrRange):
		return errRange
	case err != nil:
		return errSyntax
	case math.IsNaN(f):
		f = math.Float64frombits(quietNaN)
	}
	return putFloat(dst, f)
}
