package kernel

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSpansOfLongLists(t *testing.T) {
	var def, rep []byte
	want := []int64{0}
	for _, size := range []int{100, 0, 0, 31, 32, 33, 1, 64, 500, 0, 97} {
		def = append(def, bytes.Repeat([]byte{byte(min(size, 1))}, max(size, 1))...)
		rep = append(append(rep, 0), bytes.Repeat([]byte{1}, max(size-1, 0))...)
		want = append(want, want[len(want)-1]+int64(size))
	}
	assert.Equal(t, want, SpansOfLevels(make([]int64, len(def)+1), def, rep, 0, 0, 0))
}
