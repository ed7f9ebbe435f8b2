package wire

import "github.com/ch-arrow/charrow/typemap"

// Check returns claim as an int, or a LimitError.
func Check(claim uint64, name string, limit int) (int, error) {
	if claim > uint64(limit) {
		return 0, &typemap.LimitError{Name: name, Claim: claim, Limit: limit}
	}
	return int(claim), nil
}

// DefaultLimits are the limits when none are given.
var DefaultLimits, _ = typemap.Limits{}.WithDefaults()
