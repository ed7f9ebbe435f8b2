package arrowconv

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

// NewBigIntArray returns values as an array of Int128, Int256, UInt128 or UInt256. A nil value is NULL.
// If mem is nil, memory comes from Go's heap. The caller releases the array.
func NewBigIntArray(kind typemap.Kind, values []*big.Int, mem memory.Allocator) (*typemap.BigIntArray, error) {
	t := &typemap.Type{Kind: kind}
	if !kind.IsInteger() || t.Width() <= 8 {
		return nil, fmt.Errorf("%s is not an integer of 128 or 256 bits", kind)
	}
	allowed := number.Declared(t)
	return build[*typemap.BigIntArray](t, values, mem, func(dst []byte, n *big.Int) bool {
		number.PutBig(dst, n)
		return n.Cmp(allowed.Low) >= 0 && n.Cmp(allowed.High) <= 0
	})
}

// NewIPArray returns values as an array of IPv4 or IPv6. The zero netip.Addr is NULL. An IPv4 address
// is mapped into IPv6, and such a mapped one fits IPv4; an address with a zone fits neither.
// If mem is nil, memory comes from Go's heap. The caller releases the array.
func NewIPArray(kind typemap.Kind, values []netip.Addr, mem memory.Allocator) (*typemap.IPArray, error) {
	if kind != typemap.IPv4 && kind != typemap.IPv6 {
		return nil, fmt.Errorf("%s is not IPv4 or IPv6", kind)
	}
	return build[*typemap.IPArray](&typemap.Type{Kind: kind}, values, mem, func(dst []byte, address netip.Addr) bool {
		all := address.As16()
		copy(dst, all[len(all)-len(dst):])
		if kind == typemap.IPv4 {
			slices.Reverse(dst)
		}
		return address.Zone() == "" && (kind == typemap.IPv6 || address.Unmap().Is4())
	})
}

// build makes an array whose zero values are NULL. put writes a value in the wire's form, and says whether it fits.
func build[A arrow.Array, V comparable](
	t *typemap.Type, values []V, mem memory.Allocator, put func(dst []byte, value V) bool,
) (none A, _ error) {
	dt, err := typemap.Origin{Type: t}.ArrowType()
	if err != nil {
		return none, err
	}
	owner := column.Owner{Memory: mem}
	if mem == nil {
		owner.Memory = memory.DefaultAllocator
	}
	defer owner.Release()
	var null V
	c, err := column.Try(&owner, func(a *column.Arena) (*column.Column, error) {
		c := column.NewFixed(a.Zeros(len(values)*t.Width()), t.Width())
		for i, value := range values {
			if value != null && !put(c.Value(i), value) {
				refused := number.Refusal(fmt.Sprint(value), number.ErrRange, t)
				return nil, &typemap.Error{Row: int64(i) + 1, Err: refused}
			}
		}
		return c.WithValid(a.ValidWhere(c.Len, func(i int) bool { return values[i] != null })), nil
	})
	if err != nil {
		return none, err
	}
	built, err := owner.Export(arrow.Field{Type: dt, Nullable: true}, c)
	if err != nil {
		return none, err
	}
	return built.(A), nil
}
