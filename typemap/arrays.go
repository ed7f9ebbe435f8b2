package typemap

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// storageArray is an extension array with nothing to add to its storage.
type storageArray struct{ array.ExtensionArrayBase }

func (a *storageArray) ValueStr(i int) string { return a.Storage().ValueStr(i) }

// uuidArray stands in for arrow-go's own, in a program that does not import that.
type uuidArray struct{ array.ExtensionArrayBase }

func (a *uuidArray) value(i int) string {
	id := a.Storage().(*array.FixedSizeBinary).Value(i)
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func (a *uuidArray) ValueStr(i int) string        { return valueStr(a, i) }
func (a *uuidArray) GetOneForMarshal(i int) any   { return valueOrNil(a, a.value, i) }
func (a *uuidArray) MarshalJSON() ([]byte, error) { return json.Marshal(values(a)) }
func (a *uuidArray) String() string               { return fmt.Sprint(values(a)) }

// BigIntArray holds Int128, Int256, UInt128 or UInt256 values. Its storage is a struct
// with one field, little_endian, that has the bytes of each value in two's complement.
type BigIntArray struct{ array.ExtensionArrayBase }

// Value returns the number at index i.
func (a *BigIntArray) Value(i int) *big.Int {
	storage := a.Storage()
	if wrapper, ok := storage.(*array.Struct); ok {
		storage = wrapper.Field(0)
	}
	digits := slices.Clone(storage.(*array.FixedSizeBinary).Value(i))
	slices.Reverse(digits)
	n := new(big.Int).SetBytes(digits)
	if digits[0] >= 0x80 && strings.HasPrefix(a.ExtensionType().ExtensionName(), ownPrefix+"int") {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return n
}

// ValueStr returns the number at index i in decimal.
func (a *BigIntArray) ValueStr(i int) string { return valueStr(a, i) }

// GetOneForMarshal returns the *big.Int at index i, or nil.
func (a *BigIntArray) GetOneForMarshal(i int) any { return valueOrNil(a, a.Value, i) }

// MarshalJSON returns the numbers as a JSON array.
func (a *BigIntArray) MarshalJSON() ([]byte, error) { return json.Marshal(values(a)) }

func (a *BigIntArray) String() string { return fmt.Sprint(values(a)) }

// IPArray holds IPv4 addresses, stored as uint32, or IPv6 addresses, stored in network order.
type IPArray struct{ array.ExtensionArrayBase }

// Value returns the address at index i.
func (a *IPArray) Value(i int) netip.Addr {
	if v4, ok := a.Storage().(*array.Uint32); ok {
		n := v4.Value(i)
		return netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
	}
	return netip.AddrFrom16([16]byte(a.Storage().(*array.FixedSizeBinary).Value(i)))
}

// ValueStr returns the address at index i as text.
func (a *IPArray) ValueStr(i int) string { return valueStr(a, i) }

// GetOneForMarshal returns the netip.Addr at index i, or nil.
func (a *IPArray) GetOneForMarshal(i int) any { return valueOrNil(a, a.Value, i) }

// MarshalJSON returns the addresses as a JSON array of strings.
func (a *IPArray) MarshalJSON() ([]byte, error) { return json.Marshal(values(a)) }

func (a *IPArray) String() string { return fmt.Sprint(values(a)) }

func valueOrNil[T any](a arrow.Array, value func(int) T, i int) any {
	if a.IsNull(i) {
		return nil
	}
	return value(i)
}

func valueStr(a arrow.Array, i int) string {
	if a.IsNull(i) {
		return array.NullValueStr
	}
	return fmt.Sprint(a.GetOneForMarshal(i))
}

func values(a arrow.Array) []any {
	all := make([]any, a.Len())
	for i := range all {
		all[i] = a.GetOneForMarshal(i)
	}
	return all
}
