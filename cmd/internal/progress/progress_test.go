package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLinesEstimateWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		m := Start("ch2parquet", &out, Lines)
		m.ExpectRows(4000)
		m.Add(1500, 0, 2)
		m.Add(-500, 0, -1)
		time.Sleep(6 * time.Second)
		summary := m.Stop(nil)
		assert.Contains(t, out.String(), " 25%, 15s left: 1,000 rows in 5.0s, 200 rows/s\n")
		assert.EqualValues(t, 1, summary.Files)
	})
}

func TestANoticeErasesTheBarAndCannotActOnTheTerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		m := Start("ch2parquet", &out, Bar)
		time.Sleep(700 * time.Millisecond)
		m.Notice("red\x1b[31m")
		m.Stop(nil)
		assert.Contains(t, out.String(), clearLine+"ch2parquet: red")
		assert.NotContains(t, out.String(), "\x1b[31m")
	})
}
