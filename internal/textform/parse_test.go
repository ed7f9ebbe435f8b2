package textform

import (
	"math/big"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/typemap"
)

// mistyped returns text as it is, or with a byte changed, added or dropped.
func mistyped(r *rand.Rand, text, others string) []byte {
	typed, at, other := []byte(text), r.IntN(len(text)), others[r.IntN(len(others))]
	switch r.IntN(5) {
	case 0:
		typed[at] = other
	case 1:
		typed = slices.Insert(typed, at+r.IntN(2), other)
	case 2:
		typed = slices.Delete(typed, at, at+1)
	}
	return typed
}

func TestIPv6IsReadAsNetipReadsIt(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	for range 100000 {
		var address [16]byte
		for i := 0; i < len(address); i += 2 {
			group := r.Uint32() >> (16 + 4*r.IntN(5))
			address[i], address[i+1] = byte(group>>8), byte(group)
		}
		if r.IntN(8) == 0 {
			address = netip.AddrFrom4([4]byte(address[:])).As16()
		}
		text := mistyped(r, netip.AddrFrom16(address).String(), ":::0aF.g%\xc4")
		want, got := make([]byte, 16), make([]byte, 16)
		err := parseAnyIP(want, text)
		require.Equal(t, err, parseIP(got, text), "%q", text)
		if err == nil {
			require.Equal(t, want, got, "%q", text)
		}
	}
}

func TestIntegersAreReadAsBigIntReadsThem(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	for _, name := range []string{"Int32", "UInt64", "Int64", "Int128", "UInt128", "Int256", "UInt256"} {
		kind, err := typemap.Parse(name)
		require.NoError(t, err)
		_, parse, err := Rules{}.Of(kind)
		require.NoError(t, err)
		limits, modulus := Rules{}.Number(kind), new(big.Int).Lsh(big.NewInt(1), uint(8*kind.Width()))
		for range 5000 {
			digits := make([]byte, 2+r.IntN(len(limits.High.String())))
			for i := range digits {
				digits[i] = byte('0' + r.IntN(10))
			}
			texts := []string{string(digits), "-" + string(digits), limits.High.String(), "0" + limits.High.String()}
			text := mistyped(r, append(texts, limits.Low.String()+"0")[r.IntN(5)], "019/:\xb0")
			got := make([]byte, kind.Width())
			err := parse(got, text)
			want, ok := new(big.Int).SetString(string(text), 10)
			if !ok || want.Cmp(limits.Low) < 0 || want.Cmp(limits.High) > 0 {
				require.Error(t, err, "%s %q", name, text)
				continue
			}
			require.NoError(t, err, "%s %q", name, text)
			slices.Reverse(got)
			require.Equal(t, want.Mod(want, modulus).FillBytes(make([]byte, len(got))), got, "%s %q", name, text)
		}
	}
}
