package textform

import (
	"encoding/binary"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/number"
)

func TestIPv4TextIsNetips(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 50000 {
		address := r.Uint32() & r.Uint32()
		text := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, address))).String()
		require.Equal(t, text, string(appendIPv4(nil, address)))

		typed, at := []byte(text), r.IntN(len(text))
		switch r.IntN(4) {
		case 0:
			typed[at] = "0129./:\x00\xb0 "[r.IntN(10)]
		case 1:
			typed = append(typed[:at], text[r.IntN(len(text)):]...)
		}
		want, err := netip.ParseAddr(string(typed))
		got, ok := readIPv4(typed)
		require.Equal(t, err == nil && want.Is4() && len(typed) > 7, ok, "%q", typed)
		if ok {
			require.Equal(t, want.AsSlice(), binary.BigEndian.AppendUint32(nil, got))
		}
	}
}

func TestDecimalTextIsBigInts(t *testing.T) {
	r, n := rand.New(rand.NewPCG(5, 5)), number.Integer(32, true)
	for range 5000 {
		want := big.NewInt(1)
		for range r.IntN(5) {
			want.Mul(want, big.NewInt(r.Int64()>>r.IntN(60)*int64(1-2*r.IntN(2))))
		}
		scale, got := r.IntN(30), make([]byte, 32)
		require.NoError(t, parseDecimal(n, scale, false)(got, []byte(new(big.Rat).SetFrac(want, number.Pow10(scale)).FloatString(scale))))
		require.Zero(t, want.Cmp(number.Big(got, true)))
	}
}
