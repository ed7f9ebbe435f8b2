package textform

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/big"
	"math/bits"
	"slices"
	"strconv"

	"github.com/ch-arrow/charrow/internal/number"
)

// magnitude is an unsigned 256-bit integer, lowest word first.
type magnitude [4]uint64

// push appends a digit of a base up to 2^30, and reports whether the result fits.
func (m *magnitude) push(base, digit uint64) bool {
	if m[0]>>33|m[1]|m[2]|m[3] == 0 {
		m[0] = base*m[0] + digit
		return true
	}
	for i := range m {
		m[i], digit = multiplyAdd(m[i], base, digit)
	}
	return digit == 0
}

func (m *magnitude) exceeds(limit *magnitude) bool {
	_, borrow := bits.Sub64(limit[0], m[0], 0)
	_, borrow = bits.Sub64(limit[1], m[1], borrow)
	_, borrow = bits.Sub64(limit[2], m[2], borrow)
	_, borrow = bits.Sub64(limit[3], m[3], borrow)
	return borrow != 0
}

// divide sets m to its quotient by 10^16, and returns the remainder.
func (m *magnitude) divide() (rest uint64) {
	for i := len(m) - 1; i >= 0; i-- {
		m[i], rest = bits.Div64(rest, m[i], 1e16)
	}
	return rest
}

// appendDigits prints m sixteen digits at a time, and changes it.
func (m *magnitude) appendDigits(dst []byte) []byte {
	if m[2]|m[3] == 0 && m[1] < 1e16 {
		return appendWords(dst, m[1], m[0])
	}
	rest := m.divide()
	return appendSixteen(m.appendDigits(dst), rest)
}

// appendWords prints a number of two words, of which the higher is below 10^16.
func appendWords(dst []byte, high, low uint64) []byte {
	first, last := low/1e16, low%1e16
	if high != 0 {
		first, last = bits.Div64(high, low, 1e16)
	}
	if first == 0 {
		return appendLeading(dst, last)
	}
	if first < 1e16 {
		return appendSixteen(appendLeading(dst, first), last)
	}
	return appendSixteen(appendSixteen(appendLeading(dst, first/1e16), first%1e16), last)
}

// appendLeading prints a number below 10^16.
func appendLeading(dst []byte, n uint64) []byte {
	if n < 1e8 {
		return appendTrimmed(dst, spellEight(n))
	}
	return binary.LittleEndian.AppendUint64(appendTrimmed(dst, spellEight(n/1e8)), spellEight(n%1e8)|'0'*ones)
}

// appendTrimmed prints the digits of spellEight, less leading zeros.
func appendTrimmed(dst []byte, digits uint64) []byte {
	zeros := bits.TrailingZeros64(digits|1<<56) / 8
	return binary.LittleEndian.AppendUint64(dst, (digits|'0'*ones)>>(8*zeros&63))[:len(dst)+8-zeros]
}

func appendSixteen(dst []byte, n uint64) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, spellEight(n/1e8)|'0'*ones)
	return binary.LittleEndian.AppendUint64(dst, spellEight(n%1e8)|'0'*ones)
}

const ones = 0x0101010101010101

// spellEight returns a byte for each of eight digits, the first lowest. It undoes eightDigits, by halving three
// times: 12345678, then 1234 5678, then 12 34 56 78, then 1 2 3 4 5 6 7 8. The multiplications stand for divisions.
func spellEight(n uint64) uint64 {
	word := n/10000 | n%10000<<32
	hundreds := word * 10486 >> 20 & 0x0000007f0000007f
	word = hundreds | (word-100*hundreds)<<16
	tens := word * 103 >> 10 & 0x000f000f000f000f
	return tens | (word-10*tens)<<8
}

func appendPadded(dst []byte, n uint64, digits int) []byte {
	start := len(dst)
	dst = slices.Grow(dst, digits)[:start+digits]
	for i := len(dst) - 1; i >= start; i-- {
		dst[i], n = byte('0'+n%10), n/10
	}
	return dst
}

// load sets m to the absolute value of an integer, and returns 1 if that is negative.
// It takes no branch on the sign, which would often be guessed wrong.
func (m *magnitude) load(value []byte, signed bool) (sign uint64) {
	if signed {
		sign = uint64(value[len(value)-1] >> 7)
	}
	if len(value) < 8 {
		m[0] = (uint64(number.Small(value, signed)) ^ -sign) + sign
	}
	carry := sign
	for i := range min(len(value)/8, len(m)) {
		m[i], carry = bits.Add64(binary.LittleEndian.Uint64(value[8*i:])^-sign, 0, carry)
	}
	return sign
}

// FormatDecimal prints integers of any width that have scale digits after the point, less trailing zeros.
func FormatDecimal(signed bool, scale int) Formatter {
	return func(dst, value []byte) []byte {
		if scale == 0 && (len(value) < 8 || len(value) == 8 && signed) {
			return strconv.AppendInt(dst, number.Small(value, signed), 10)
		}
		var m magnitude
		sign := m.load(value, signed)
		dst = append(dst, '-')[:len(dst)+int(sign)]
		start := len(dst)
		dst = m.appendDigits(dst)
		if scale == 0 {
			return dst
		}
		for len(dst)-start <= scale {
			dst = slices.Insert(dst, start, '0')
		}
		dst = slices.Insert(dst, len(dst)-scale, '.')
		return bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
	}
}

// parseDecimal undoes FormatDecimal. It also takes a plus sign and an exponent. It rounds a half away from zero.
func parseDecimal(n number.Number, scale int, round bool) Parser {
	limits := [2]magnitude{number.Words(n.High), number.Words(new(big.Int).Neg(n.Low))}
	return func(dst, text []byte) error {
		negative, text := cutSign(text)
		var m magnitude
		if scale != 0 || !m.readWhole(text) {
			var err error
			m, err = parseAnyDecimal(text, scale, round)
			if err != nil {
				return err
			}
		}
		var sign uint64 // as a number, since a branch on it would often be guessed wrong
		if negative {
			sign = 1
		}
		if m.exceeds(&limits[sign]) {
			return number.ErrRange
		}
		m.store(dst, sign)
		return nil
	}
}

func parseAnyDecimal(text []byte, scale int, round bool) (magnitude, error) {
	m, half, err := parseDigits(text, scale)
	if err != nil {
		if i := bytes.IndexAny(text, "eE"); i >= 0 {
			m, half, err = parseScientific(text[:i], text[i+1:], scale)
		}
	}
	if !round || !errors.Is(err, number.ErrPrecision) {
		return m, err
	}
	if half && !m.push(1, 1) {
		return m, number.ErrRange
	}
	return m, nil
}

// store writes m to dst, negated if sign is 1.
func (m *magnitude) store(dst []byte, sign uint64) {
	flip := -sign
	w0, carry := bits.Add64(m[0]^flip, sign, 0)
	w1, carry := bits.Add64(m[1]^flip, 0, carry)
	w2, carry := bits.Add64(m[2]^flip, 0, carry)
	w3, _ := bits.Add64(m[3]^flip, 0, carry)
	switch len(dst) {
	case 32:
		binary.LittleEndian.PutUint64(dst[24:], w3)
		binary.LittleEndian.PutUint64(dst[16:], w2)
		fallthrough
	case 16:
		binary.LittleEndian.PutUint64(dst[8:], w1)
		fallthrough
	case 8:
		binary.LittleEndian.PutUint64(dst, w0)
	default:
		number.PutSmall(dst, int64(w0))
	}
}

// readWhole takes 8 to 77 digits and nothing else, which always fit. Parquet has wide integers as such text.
// It reads the odd digits first, and then 16 at a time: 27 digits are 3, 8 and 16.
func (m *magnitude) readWhole(text []byte) bool {
	if len(text) < 8 || len(text) > 77 {
		return false
	}
	odd := len(text) % 8
	w0, ok := joinDigits(digitsAt(text) << (64 - 8*odd))
	text = text[odd:]
	if len(text)%16 != 0 {
		eight, isEight := joinDigits(digitsAt(text))
		w0, ok, text = w0*1e8+eight, ok && isEight, text[8:]
	}
	var w1, w2, w3 uint64
	for ; len(text) >= 16; text = text[16:] {
		high, isHigh := joinDigits(digitsAt(text))
		low, isLow := joinDigits(digitsAt(text[8:]))
		var carry uint64
		w0, carry = multiplyAdd(w0, 1e16, high*1e8+low)
		w1, carry = multiplyAdd(w1, 1e16, carry)
		w2, carry = multiplyAdd(w2, 1e16, carry)
		w3, ok = w3*1e16+carry, ok && isHigh && isLow
	}
	m[0], m[1], m[2], m[3] = w0, w1, w2, w3
	return ok
}

func multiplyAdd(x, y, z uint64) (low, high uint64) {
	high, low = bits.Mul64(x, y)
	low, carry := bits.Add64(low, z, 0)
	return low, high + carry
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) == 0 {
		return false, text
	}
	skip := 0                  // without a branch, which signs at random would defeat
	if (text[0]-'+')&^2 == 0 { // a plus or a minus
		skip = 1
	}
	return text[0] == '-', text[skip:]
}

func parseScientific(digits, exponent []byte, scale int) (m magnitude, half bool, err error) {
	shift, err := strconv.ParseInt(string(exponent), 10, 16)
	if err != nil {
		return m, false, number.ErrSyntax
	}
	return parseDigits(digits, scale+int(shift))
}

// digitsAt returns the first eight bytes of text, with digits as 0 to 9.
func digitsAt(text []byte) uint64 { return binary.LittleEndian.Uint64(text) ^ '0'*ones }

// joinDigits returns the number that the bytes of digitsAt spell, if they are all digits.
// It joins neighbours three times: 1 2 3 4 5 6 7 8, then 12 34 56 78, then 1234 5678, then 12345678.
func joinDigits(word uint64) (uint64, bool) {
	ok := (word|(word+6*ones))&(0xf0*ones) == 0
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32, ok
}

// parseDigits returns digits with an optional point, times ten to the power of shift: "1.256" and 2 give 125.
// If that drops digits, as here, the error is ErrPrecision, and half says whether they were half a unit or more.
func parseDigits(text []byte, shift int) (m magnitude, half bool, err error) {
	point := bytes.IndexByte(text, '.')
	if len(text) == 0 || len(text) == 1 && point == 0 {
		return m, false, number.ErrSyntax
	}
	wanted := shift + len(text) // the digits before the shifted point
	if point >= 0 {
		wanted = shift + point
	}
	for ; wanted >= 8 && len(text) >= 8; text, point, wanted = text[8:], point-8, wanted-8 {
		eight, ok := joinDigits(digitsAt(text))
		if !ok {
			break
		}
		if !m.push(1e8, eight) {
			return m, false, number.ErrRange
		}
	}
	for i, c := range text {
		switch {
		case i == point:
			continue
		case c < '0' || c > '9':
			return m, false, number.ErrSyntax
		case wanted <= 0 && c != '0':
			err = number.ErrPrecision
			half = half || wanted == 0 && c >= '5'
		case wanted > 0 && !m.push(10, uint64(c-'0')):
			return m, false, number.ErrRange
		}
		wanted--
	}
	for ; wanted > 0 && m != (magnitude{}); wanted-- {
		if !m.push(10, 0) {
			return m, false, number.ErrRange
		}
	}
	return m, half, err
}
