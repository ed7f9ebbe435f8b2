package testkit

import (
	"runtime"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
)

// witness notes a failure instead of failing the test.
type witness struct {
	testing.TB
	failed bool
}

func (w *witness) Errorf(string, ...any) { w.failed = true }
func (w *witness) FailNow()              { runtime.Goexit() }

func TestComparisonsCanFail(t *testing.T) {
	fails := func(want, got []arrow.RecordBatch) bool {
		w, done := &witness{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			RequireSameValues(w, want, got) //nolint:testifylint // a witness ends only this goroutine
		}()
		<-done
		return w.failed
	}
	of := func(dt arrow.DataType, json string) []arrow.RecordBatch {
		return []arrow.RecordBatch{Batch(Array(t, dt, json), true)}
	}
	lists := arrow.ListOf(arrow.PrimitiveTypes.Int8)
	unprintable := of(&arrow.TimestampType{}, `[0]`)
	unprintable[0].Schema().Field(0).Type.(*arrow.TimestampType).TimeZone = "No/Where"

	assert.False(t, fails(of(lists, `[[1]]`), of(lists, `[[1]]`)))
	assert.True(t, fails(of(lists, `[[1]]`), of(lists, `[[2]]`)))
	assert.True(t, fails(of(lists, `[[]]`), of(lists, `[null]`)))
	assert.True(t, fails(nil, nil), "both sides have nothing")
	assert.True(t, fails(unprintable, unprintable), "both sides fail")
}
