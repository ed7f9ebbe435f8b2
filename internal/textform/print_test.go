package textform

import (
	"math/big"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/number"
)

func TestIPv6TextIsNetips(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 256 * 40 {
		var address [16]byte
		for group := range 8 {
			value := []int{r.IntN(1 << 16), 0xffff, 1 << r.IntN(16)}[r.IntN(3)] * (i >> group & 1)
			address[2*group], address[2*group+1] = byte(value>>8), byte(value)
		}
		want := netip.AddrFrom16(address).String()
		if [12]byte(address[:]) == [12]byte{} && address[12]|address[13] != 0 {
			want = "::" + netip.AddrFrom4([4]byte(address[12:])).String()
		}
		require.Equal(t, "x"+want, string(formatIP([]byte("x"), address[:])))
	}
}

func TestDigitsAroundEveryPowerOfTen(t *testing.T) {
	value := make([]byte, 32)
	for power := big.NewInt(1); power.BitLen() <= 256; power.Mul(power, big.NewInt(10)) {
		for step := range int64(3) {
			n := new(big.Int).Add(power, big.NewInt(step-1))
			number.PutBig(value, n)
			require.Equal(t, n.String(), string(FormatDecimal(false, 0)(nil, value)))
		}
	}
}

func TestDigitsOfEveryWidthAndSign(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		value, signed := make([]byte, 1<<r.IntN(6)), r.IntN(2) == 0
		fill, random := []byte{0, 0xff}[r.IntN(2)], r.IntN(len(value)+1)
		for i := range value {
			value[i] = fill
			if i < random {
				value[i] = []byte{0, 0x80, byte(r.Uint32())}[r.IntN(3)]
			}
		}
		bigEndian := slices.Clone(value)
		slices.Reverse(bigEndian)
		n := new(big.Int).SetBytes(bigEndian)
		if signed && bigEndian[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))))
		}
		require.Equal(t, "x"+n.String(), string(FormatDecimal(signed, 0)([]byte("x"), value)))
	}
}
