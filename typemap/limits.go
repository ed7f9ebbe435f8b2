package typemap

import (
	"cmp"
	"fmt"
	"math"
)

// Limits bound what an input may claim. A zero field takes its default.
type Limits struct {
	// Columns bounds the columns of a block, the paths of a JSON column and
	// the types of a Dynamic one. The default is 1,000,000.
	Columns int
	// Rows bounds the rows of a block. The default is 1,000,000,000.
	Rows int
	// StringSize bounds the bytes of one string. The default is 1 GiB.
	StringSize int
	// TypeSize bounds the bytes of one name or type. The default is 16 MiB.
	TypeSize int
	// Depth bounds how deeply types nest, those inside Dynamic values included. The default is 200.
	// As in ClickHouse, no type nests more than 1,000 deep, whatever this allows.
	Depth int
	// FrameSize bounds the bytes of one compressed frame, before and after decompression,
	// and of one batch of an Arrow stream. The default is 1 GiB.
	FrameSize int
	// Filler bounds the memory of one batch for values that take no input, such as
	// empty tuples and what lies under RowBinary's NULLs. The default is 256 MiB.
	Filler int
}

// WithDefaults returns l with its zero fields set, or an error for a field out of range.
func (l Limits) WithDefaults() (Limits, error) {
	for _, limit := range []struct {
		field    *int
		standard int
	}{
		{&l.Columns, 1e6}, {&l.Rows, 1e9}, {&l.StringSize, 1 << 30}, {&l.TypeSize, 16 << 20},
		{&l.Depth, 200}, {&l.FrameSize, 1 << 30}, {&l.Filler, 256 << 20},
	} {
		*limit.field = cmp.Or(*limit.field, limit.standard)
		if *limit.field < 0 || *limit.field > math.MaxInt32 {
			return l, fmt.Errorf("a limit of %d is not between 1 and %d", *limit.field, math.MaxInt32)
		}
	}
	return l, nil
}

// LimitError is a claim that passes a limit.
type LimitError struct {
	Name  string // the field of Limits
	Claim uint64
	Limit int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("the input claims %d, over the %s limit of %d; "+
		"unless it is corrupt or in another format, raise it with %s", e.Claim, e.Name, e.Limit, e.Unwrap())
}

// Unwrap returns the option that raises the limit.
func (e *LimitError) Unwrap() error { return Hint{Option: "WithLimits"} }
