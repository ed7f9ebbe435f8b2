package column_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ch-arrow/charrow/internal/column"
)

func TestOnce(t *testing.T) {
	var owner column.Owner
	defer owner.Release()
	plain, calls := column.NewFixed([]byte{1, 2}, 1), 0
	lasting := owner.Lasting(plain)
	widen := func(a *column.Arena) (*column.Column, error) {
		calls++
		return a.Resize(lasting, 2, false), nil
	}
	fail := func(*column.Arena) (*column.Column, error) {
		calls++
		return plain, errors.New("it does not fit")
	}
	for range 2 {
		assert.Equal(t, []byte{1, 0, 2, 0}, lasting.Once("widen", widen).Data)
		assert.Nil(t, lasting.Once("fail", fail))
	}
	assert.Nil(t, plain.Once("widen", widen))
	assert.Nil(t, lasting.WithValid([]byte{1}).Once("widen", widen), "a copy may have other values")
	assert.Equal(t, 2, calls)
}
