package ahead

import (
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// counting returns n tasks of a megabyte, each quicker than the one before.
func counting(n int64, started *atomic.Int64) func() (Task[int64], error) {
	return func() (Task[int64], error) {
		i := started.Load()
		if i == n {
			return Task[int64]{}, io.EOF
		}
		started.Add(1)
		return Task[int64]{Size: 1 << 20, Run: func() (int64, error) {
			time.Sleep(time.Duration(n-i) * time.Second)
			return i, nil
		}}, nil
	}
}

func TestResultsComeInOrderAndWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		q := Start(Limit{Tasks: 8, Bytes: 3 << 20}, counting(20, &started))
		for i := range int64(20) {
			got, err := q.Next()
			require.NoError(t, err)
			require.Equal(t, i, got)
			synctest.Wait()
			require.Equal(t, min(i+3, 20), started.Load())
		}
		_, err := q.Next()
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestDrainDropsWhatWasNotTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		q := Start(Limit{Tasks: 2, Bytes: 1 << 30}, counting(20, &started))
		_, err := q.Next()
		require.NoError(t, err)
		synctest.Wait()
		var dropped []int64
		q.Drain(func(i int64) { dropped = append(dropped, i) })
		assert.Equal(t, []int64{1, 2}, dropped)
	})
}

func TestReadGivesTheBytesAndThenTheError(t *testing.T) {
	src := io.MultiReader(iotest.OneByteReader(strings.NewReader("abc")), iotest.ErrReader(io.ErrClosedPipe))
	got, err := io.ReadAll(Read(src))
	require.ErrorIs(t, err, io.ErrClosedPipe)
	assert.Equal(t, "abc", string(got))
}
