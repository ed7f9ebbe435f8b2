package kernel

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// Files have the same bytes on every machine only if the twins find the same matches.
func TestMatchesAreThoseOfThePlainTwin(t *testing.T) {
	fast, plain, found := new(Matcher), new(Matcher), 0
	each(t, func(r *rand.Rand, n int) {
		src, least := randomBytes(r, n), 4+r.IntN(7)
		for range n / 10 {
			src = append(append(src, src[r.IntN(len(src)):]...)[:len(src)+r.IntN(2)], src[r.IntN(n):n]...)
		}
		fast.Reset(len(src), least)
		plain.Reset(len(src), least)
		for _, block := range [][2]int{{0, len(src) / 2}, {len(src) / 2, len(src)}} {
			sequences, literals := fast.Find(nil, nil, src[:block[1]], block[0])
			want, wantLiterals := make([]Sequence, len(src)), make([]byte, len(src))
			plain.begin(block[0])
			findMatchesGo(plain, want, wantLiterals, src[:block[1]])
			require.Equal(t, want[:plain.count], sequences)
			require.Equal(t, string(wantLiterals[:plain.written])+string(src[plain.anchor:block[1]]), string(literals))
			require.Equal(t, plain.Counts, fast.Counts)
			found += len(sequences)
		}
	})
	require.Greater(t, found, 1000)
}
