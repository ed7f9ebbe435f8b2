package textform

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
)

// FormatFloat keeps ".0" on a whole number, so that it is inferred as a float again.
func FormatFloat(dst, value []byte) []byte {
	f, size := number.Float(value), max(32, 8*len(value))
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

// quietNaN is the NaN of ClickHouse's own parser.
const quietNaN = 0x7ff8 << 48

// parseFloat gives the nearest float, which is what decimal text means.
func (r Rules) parseFloat(dst, text []byte) error {
	f, err := strconv.ParseFloat(kernel.String(text), max(32, 8*len(dst)))
	switch {
	case errors.Is(err, strconv.ErrRange):
		return number.ErrRange
	case err != nil:
		return number.ErrSyntax
	case math.IsNaN(f):
		f = math.Float64frombits(quietNaN)
	}
	return number.PutFloat(dst, f, r.Round)
}

// FormatBareFloat prints a float as ClickHouse's toString does: 2 and 1e21, not 2.0 and 1e+21.
func FormatBareFloat(dst, value []byte) []byte {
	digits, exponent, _ := bytes.Cut(FormatFloat(make([]byte, 0, 32), value), []byte("e"))
	dst = append(dst, bytes.TrimSuffix(digits, []byte(".0"))...)
	if power, err := strconv.Atoi(string(exponent)); len(exponent) > 0 && err == nil {
		dst = strconv.AppendInt(append(dst, 'e'), int64(power), 10)
	}
	return dst
}
