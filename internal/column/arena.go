package column

import (
	"cmp"
	"errors"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Arena makes Columns in the memory of an Owner.
//
// A column may outgrow Arrow's 32-bit offsets in almost any operation. Rather than return an error from each,
// an Arena notes that, and carries on with empty values. It exists only inside [Owner.Do], which reports the
// overflow, so there is no way to work on columns and not be told.
type Arena struct {
	owner    *Owner
	overflow bool
}

var (
	// ErrTooLarge is the error for rows that one batch cannot hold.
	ErrTooLarge = errors.New("a batch holds more than 2 GiB of text, or 2^31 elements, in one column")
	// ErrRowTooLarge is the error for a row that no batch can hold.
	ErrRowTooLarge = errors.New("one row holds more than 2 GiB of text, or 2^31 elements, in one column")
)

// Do calls work with an Arena, which ends when work returns. Its columns last until Release.
// After an overflow they are wrong, and the error is [ErrTooLarge], whatever work returned.
func (o *Owner) Do(work func(a *Arena) error) error {
	a := &Arena{owner: o}
	err := work(a)
	a.owner = nil
	if a.overflow {
		return ErrTooLarge
	}
	return err
}

// Make is Do for work that gives one column, and cannot fail otherwise.
func (o *Owner) Make(work func(a *Arena) *Column) (*Column, error) {
	return Try(o, func(a *Arena) (*Column, error) { return work(a), nil })
}

// Try is Do for work that has a result.
func Try[T any](o *Owner, work func(a *Arena) (T, error)) (T, error) {
	var result, none T
	err := o.Do(func(a *Arena) (err error) {
		result, err = work(a)
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

// Pieces converts rows [lo, hi) in one piece, or in halves where that overflows.
func Pieces[T any](o *Owner, lo, hi int, convert func(a *Arena, lo, hi int) (T, error)) ([]T, error) {
	piece, err := Try(o, func(a *Arena) (T, error) { return convert(a, lo, hi) })
	switch {
	case err == nil:
		return []T{piece}, nil
	case !errors.Is(err, ErrTooLarge):
		return nil, err
	case hi-lo <= 1:
		return nil, ErrRowTooLarge
	}
	middle := lo + (hi-lo)/2
	first, err := Pieces(o, lo, middle, convert)
	if err != nil {
		return nil, err
	}
	second, err := Pieces(o, middle, hi, convert)
	return append(first, second...), err
}

// Fork does n pieces of work, which each may run at once, as each has an Arena of its own.
// Their columns last as long as a's. It returns the error of the first piece that has one.
func (a *Arena) Fork(n int, each func(n int, do func(i int)), work func(a *Arena, i int) error) error {
	owners, errs := make([]Owner, n), make([]error, n)
	each(n, func(i int) {
		owners[i].Memory = a.owner.Memory
		errs[i] = owners[i].Do(func(a *Arena) error { return work(a, i) })
	})
	for _, o := range owners {
		a.owner.regions = append(a.owner.regions, o.regions...)
		a.owner.scratch = append(a.owner.scratch, o.scratch...)
	}
	return cmp.Or(errs...)
}

// Bytes returns n bytes of any content.
func (a *Arena) Bytes(n int) []byte { return a.owner.Bytes(n) }

// Zeros returns n zero bytes.
func (a *Arena) Zeros(n int) []byte {
	b := a.Bytes(n)
	clear(b)
	return b
}

// Scratch is Bytes for memory that is unlikely to be exported, and copied if it is.
func (a *Arena) Scratch(n int) []byte { return a.owner.Scratch(n) }

// Memory is an Owner or an Arena.
type Memory interface {
	Bytes(n int) []byte
	Scratch(n int) []byte
}

// Make returns n elements of any content.
func Make[T any](m Memory, n int) []T { return kernel.View[T](m.Bytes(n * kernel.Size[T]())) }

// MakeScratch is Make from Scratch.
func MakeScratch[T any](m Memory, n int) []T { return kernel.View[T](m.Scratch(n * kernel.Size[T]())) }
