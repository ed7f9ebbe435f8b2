package client_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/fakeserver"
)

func TestReadingOneRowKeepsTheConnection(t *testing.T) {
	one := fakeserver.Native(t, "n UInt8", "[1]")
	server := fakeserver.Start(t, func(*fakeserver.Query) fakeserver.Answer { return fakeserver.Answer{Native: one} })
	for name, url := range server.URLs() {
		c, err := client.New(url)
		require.NoError(t, err)
		session, err := c.NewSession(t.Context())
		require.NoError(t, err)
		for range 20 {
			for _, query := range []func() (client.Result, error){
				func() (client.Result, error) { return c.Query(t.Context(), "SELECT 1") },
				func() (client.Result, error) { return session.Query(t.Context(), "SELECT 1") },
			} {
				result, err := query()
				require.NoError(t, err, name)
				require.True(t, result.Next())
				result.Release()
			}
		}
		assert.Less(t, c.Stats().Opened, int64(10), name) // on a busy machine, an end may be late
		require.NoError(t, session.Close())
		require.NoError(t, c.Close())
	}
}
