// Package wire reads and writes bytes for the formats: buffered input that
// distrusts lengths, buffered output, limits, and the error that says where.
package wire

import (
	"strings"

	"github.com/ch-arrow/charrow/typemap"
)

// Locate returns err as an Error, so that the caller can add what it knows of the position.
func Locate(err error) *typemap.Error {
	if e, ok := err.(*typemap.Error); ok { //nolint:errorlint // only the outermost error may change
		return e
	}
	return &typemap.Error{Err: err}
}

// InColumn returns err with the name of its column.
func InColumn(name string, err error) error {
	e := Locate(err)
	e.Column = name
	return e
}

// NoSuchColumn returns the error for a name that is not among those of a table, a structure or an input.
func NoSuchColumn(name, where string, names []string) error {
	unknown := &typemap.UnknownColumnError{Name: name, Where: where}
	for _, other := range names {
		if other != name && strings.EqualFold(other, name) {
			unknown.Similar = other
		}
	}
	return InColumn(name, unknown)
}
