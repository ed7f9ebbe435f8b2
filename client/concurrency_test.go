package client_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/fakeserver"
	"github.com/ch-arrow/charrow/native"
)

func TestResultsAreReadAhead(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		c := f.connect(client.WithNative(native.WithConcurrency(2)))
		f.answerWith(func(*query) answer { return numbers(t, "1", "2", "3") })
		for range 2 {
			values, err := firstColumn(t.Context(), c, "SELECT n")
			require.NoError(t, err)
			assert.Equal(t, []string{"1", "2", "3"}, values)
		}

		failing := numbers(t, "1", "2")
		failing.Err = &fakeserver.Exception{Code: 241, Message: "out of memory"}
		f.answerWith(func(*query) answer { return failing })
		values, err := firstColumn(t.Context(), c, "SELECT n")
		require.ErrorContains(t, err, "out of memory")
		assert.Equal(t, []string{"1", "2"}, values)

		silent := numbers(t, "1", "2")
		hold := make(chan struct{})
		defer close(hold)
		silent.Hold = hold
		f.answerWith(func(*query) answer { return silent })
		for _, cancels := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			result, err := c.Query(ctx, "SELECT n")
			require.NoError(t, err)
			require.True(t, result.Next())
			if cancels {
				cancel()
				require.False(t, result.Next())
				require.ErrorIs(t, result.Err(), context.Canceled)
			}
			result.Release()
			cancel()
		}
	})
}
