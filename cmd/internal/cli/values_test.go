package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNames(t *testing.T) {
	for text, want := range map[string][]string{
		"id, day":                      {"id", "day"},
		"`a, b`,\"c\"\"d\",it's":       {"a, b", `c"d`, "it's"},
		"toDate(ts, 'A,(') AS day,n.a": {"toDate(ts, 'A,(') AS day", "n.a"},
	} {
		var got []string
		require.NoError(t, Names(&got).Set(text))
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "a,,b", "`a", "f(a"} {
		assert.Error(t, Names(new([]string)).Set(text), text)
	}
}

func TestSizes(t *testing.T) {
	size := 1 << 30
	flag := sizeOf(&size)
	assert.Equal(t, "1GiB", flag.String())
	require.NoError(t, flag.Set("512MB"))
	assert.Equal(t, 512_000_000, size)
	assert.Error(t, flag.Set("0"))
}

func TestOnceRefusesAnEmptyAndASecondValue(t *testing.T) {
	var text string
	flag := Text(&text, "condition")
	require.ErrorIs(t, flag.Set(" "), errEmpty)
	require.NoError(t, flag.Set("a"))
	assert.ErrorContains(t, flag.Set("b"), "twice")
}
