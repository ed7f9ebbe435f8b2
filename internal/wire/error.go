// Package wire reads and writes bytes for the formats: buffered input that
// distrusts lengths, buffered output, limits, and the error that says where.
package wire

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a failure with its position. Fields that are not known are zero.
type Error struct {
	Block  int    // counted from 1
	Row    int64  // counted from 1, over the whole stream
	Column string // the column's name
	Offset int64  // bytes of the input before the fault, after any decompression
	Err    error
}

func (e *Error) Error() string {
	var where []string
	if e.Block > 0 {
		where = append(where, fmt.Sprintf("block %d", e.Block))
	}
	if e.Column != "" {
		where = append(where, fmt.Sprintf("column %.100q", e.Column))
	}
	if e.Row > 0 {
		where = append(where, fmt.Sprintf("row %d", e.Row))
	}
	if e.Offset > 0 {
		where = append(where, fmt.Sprintf("byte %d", e.Offset))
	}
	if where == nil {
		return e.Err.Error()
	}
	return strings.Join(where, ", ") + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Locate returns err as an Error, so that the caller can add what it knows of the position.
func Locate(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok && error(e) == err { //nolint:errorlint // only the outermost error may change
		return e
	}
	return &Error{Err: err}
}

// InColumn returns err with the name of its column.
func InColumn(name string, err error) error {
	e := Locate(err)
	e.Column = name
	return e
}
