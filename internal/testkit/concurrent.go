package testkit

import (
	"bytes"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
)

// Stream hides all that a reader can do but Read.
type Stream struct{ io.Reader }

// RequireNoneAhead waits for every goroutine that reads ahead to end.
func RequireNoneAhead(t testing.TB) {
	t.Helper()
	stacks := make([]byte, 1<<20)
	require.Eventually(t, func() bool {
		return !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "internal/ahead.")
	}, 10*time.Second, time.Millisecond)
}

// RequireSameRows is a quick comparison of many rows, by their RowBinary.
func RequireSameRows(t testing.TB, want, got []arrow.RecordBatch) {
	t.Helper()
	require.True(t, bytes.Equal(AsRows(t, want), AsRows(t, got)), "the rows differ")
}
