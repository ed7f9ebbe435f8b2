package typemap

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

const (
	ownPrefix   = "clickhouse."
	geoPrefix   = "geoarrow."
	uuidName    = "arrow.uuid"
	jsonName    = "arrow.json"
	geoMetadata = "{}" // no CRS: ClickHouse does not know one
)

// extension is every extension type of this package.
type extension struct {
	arrow.ExtensionBase
	name     string
	metadata string
	array    reflect.Type
}

func (e *extension) ArrayType() reflect.Type { return e.array }
func (e *extension) ExtensionName() string   { return e.name }
func (e *extension) Serialize() string       { return e.metadata }
func (e *extension) String() string          { return "extension<" + e.name + ">" }

func (e *extension) ExtensionEquals(other arrow.ExtensionType) bool {
	return e.name == other.ExtensionName() && arrow.TypeEqual(e.Storage, other.StorageType())
}

func (e *extension) Deserialize(storage arrow.DataType, _ string) (arrow.ExtensionType, error) {
	if !arrow.TypeEqual(e.Storage, storage) {
		return nil, fmt.Errorf("%s is stored as %s, not %s", e.name, e.Storage, storage)
	}
	return e, nil
}

func newExtension[A any](name string, storage arrow.DataType) *extension {
	return &extension{ExtensionBase: arrow.ExtensionBase{Storage: storage}, name: name, array: reflect.TypeFor[A]()}
}

func fixedBinary(width int) arrow.DataType { return &arrow.FixedSizeBinaryType{ByteWidth: width} }

var ownExtensions = map[Kind]arrow.ExtensionType{
	Int128:  newExtension[BigIntArray](ownPrefix+"int128", fixedBinary(16)),
	Int256:  newExtension[BigIntArray](ownPrefix+"int256", fixedBinary(32)),
	UInt128: newExtension[BigIntArray](ownPrefix+"uint128", fixedBinary(16)),
	UInt256: newExtension[BigIntArray](ownPrefix+"uint256", fixedBinary(32)),
	IPv4:    newExtension[IPArray](ownPrefix+"ipv4", arrow.PrimitiveTypes.Uint32),
	IPv6:    newExtension[IPArray](ownPrefix+"ipv6", fixedBinary(16)),
	String:  newExtension[storageArray](ownPrefix+"string", arrow.BinaryTypes.Binary),
}

func init() {
	for _, e := range ownExtensions {
		// A name is taken only by another copy of this package, whose type serves as well.
		_ = arrow.RegisterExtensionType(e)
	}
}

// standardExtension returns the program's own type of that name, so that its
// arrays are the ones that the program expects. arrow-go's extensions package
// is not imported here because it links net/http.
func standardExtension(name, metadata string, storage arrow.DataType) arrow.DataType {
	if registered := arrow.GetExtensionType(name); registered != nil {
		if e, err := registered.Deserialize(storage, metadata); err == nil {
			return e
		}
	}
	e := newExtension[storageArray](name, storage)
	e.metadata = metadata
	return e
}

// ExtensionKind returns the ClickHouse kind that an Arrow extension type stands for.
// String stands for the form text-if-valid.
func ExtensionKind(dt arrow.DataType) (Kind, bool) {
	e, ok := dt.(arrow.ExtensionType)
	if !ok {
		return 0, false
	}
	for kind, own := range ownExtensions {
		if own.ExtensionEquals(e) {
			return kind, true
		}
	}
	kind, ok := map[string]Kind{uuidName: UUID, jsonName: JSON, "arrow.bool8": Bool}[e.ExtensionName()]
	return kind, ok
}

// storageArray is an extension array with nothing to add to its storage.
type storageArray struct{ array.ExtensionArrayBase }

func (a *storageArray) ValueStr(i int) string { return a.Storage().ValueStr(i) }

// BigIntArray holds Int128, Int256, UInt128 or UInt256 values, stored little-endian.
type BigIntArray struct{ array.ExtensionArrayBase }

// Value returns the number at index i.
func (a *BigIntArray) Value(i int) *big.Int {
	digits := slices.Clone(a.Storage().(*array.FixedSizeBinary).Value(i))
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
