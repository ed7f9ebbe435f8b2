package textform

import (
	"math/big"
	"math/rand/v2"
	"net/netip"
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
