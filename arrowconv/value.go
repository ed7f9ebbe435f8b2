package arrowconv

import (
	"cmp"
	"fmt"
	"math/big"
	"math/bits"
	"net/netip"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/internal/textform"
	"github.com/ch-arrow/charrow/typemap"
)

// Entry is a key of a Map with its value.
type Entry struct{ Key, Value any }

// Value returns one value of batch as a plain Go value, which shares no memory with it. It goes by the
// column's ClickHouse type, as [typemap.Infer] gives it, so overrides do not change the result.
//
//	NULL                            nil
//	integers to 64 bits, Bool       uint8 to int64, bool
//	wider integers                  *big.Int
//	Float32 and BFloat16, Float64   float32, float64
//	Decimal                         *big.Rat
//	String, Enum                    string
//	FixedString, AggregateFunction  []byte
//	Date, DateTime and the like     time.Time, in the type's zone; a date is in UTC
//	Time, Intervals up to Week      time.Duration
//	longer Intervals                arrow.MonthInterval
//	UUID                            uuid.UUID, from github.com/google/uuid
//	IPv4, IPv6                      netip.Addr
//	Array, QBit, unnamed Tuple      []any; so a Point is two float64, and a Ring a list of those
//	named Tuple                     map[string]any
//	Map                             []Entry, in order, with any repeated keys
//	JSON                            map[string]any, by whole paths such as "a.b"
//	Variant, Dynamic, Geometry      the value of the member
//
// Each call takes microseconds. To go through many rows, use the arrays.
func Value(batch arrow.RecordBatch, columnIndex, row int) (value any, err error) {
	if columnIndex < 0 || int64(columnIndex) >= batch.NumCols() || row < 0 || int64(row) >= batch.NumRows() {
		return nil, fmt.Errorf("there is no column %d, row %d in a batch of %d columns and %d rows",
			columnIndex, row, batch.NumCols(), batch.NumRows())
	}
	field, values := batch.Schema().Field(columnIndex), batch.Column(columnIndex)
	err = convert.Inspect(field, values, row, row+1, func(c *column.Column, origin typemap.Origin) error {
		r := valueReader{zone: origin.Zone}
		value = r.read(origin.Type, c, 0)
		return r.err
	})
	if err != nil {
		return nil, err
	}
	return value, nil
}

// valueReader reads columns in the wire's shape. It keeps its first error.
type valueReader struct {
	zone string
	err  error
}

func (r *valueReader) read(t *typemap.Type, c *column.Column, i int) any {
	if c.IsNull(i) {
		return nil
	}
	t = t.Underlying()
	switch t.Kind {
	case typemap.Nullable, typemap.LowCardinality:
		return r.read(t.Elems[0], c, i)
	case typemap.Array, typemap.QBit:
		return listOf(c, i, func(elems *column.Column, j int) any { return r.read(t.Elems[0], elems, j) })
	case typemap.Map:
		return r.entries(t.Elems[0], t.Elems[1], c, i)
	case typemap.Tuple:
		return r.tuple(t, c, i)
	case typemap.JSON:
		return r.object(t, c, i)
	case typemap.Variant:
		return r.read(t.Elems[c.Codes[i]], c.Children[c.Codes[i]], int(c.Index[i]))
	case typemap.Dynamic:
		return r.read(c.Types[c.Codes[i]], c.Children[c.Codes[i]], int(c.Index[i]))
	}
	return r.scalar(t, c.Value(i))
}

func listOf[T any](c *column.Column, i int, read func(elems *column.Column, j int) T) []T {
	lo, hi := c.Span(i)
	list := make([]T, hi-lo)
	for j := range list {
		list[j] = read(c.Children[0], lo+j)
	}
	return list
}

func (r *valueReader) entries(key, value *typemap.Type, c *column.Column, i int) []Entry {
	return listOf(c, i, func(pairs *column.Column, j int) Entry {
		return Entry{r.read(key, pairs.Children[0], j), r.read(value, pairs.Children[1], j)}
	})
}

func (r *valueReader) tuple(t *typemap.Type, c *column.Column, i int) any {
	if t.Names != nil {
		return r.named(t, c, i)
	}
	fields := make([]any, len(t.Elems))
	for j, elem := range t.Elems {
		fields[j] = r.read(elem, c.Children[j], i)
	}
	return fields
}

// named reads the fields of a Tuple, or the typed paths of JSON.
func (r *valueReader) named(t *typemap.Type, c *column.Column, i int) map[string]any {
	fields := make(map[string]any, len(t.Names))
	for j, name := range t.Names {
		fields[name] = r.read(t.Elems[j], c.Children[j], i)
	}
	return fields
}

func (r *valueReader) object(t *typemap.Type, c *column.Column, i int) map[string]any {
	paths := r.named(t, c, i)
	path, value := &typemap.Type{Kind: typemap.String}, &typemap.Type{Kind: typemap.Dynamic}
	for _, entry := range r.entries(path, value, c.Children[len(t.Names)], i) {
		paths[entry.Key.(string)] = entry.Value
	}
	return paths
}

func (r *valueReader) scalar(t *typemap.Type, value []byte) any {
	switch k := t.Kind; {
	case k.IsInteger():
		return integer(value, t.Signed())
	case k == typemap.Float64:
		return number.Float(value)
	case k.IsFloat():
		return float32(number.Float(value))
	case k == typemap.Bool:
		return value[0] != 0
	case k == typemap.String:
		return string(value)
	case k.IsEnum():
		format, _, _ := textform.Rules{}.Of(t) // only a zone can fail
		return string(format(nil, value))
	case k == typemap.UUID:
		var id uuid.UUID
		kernel.Swap64(id[:], value)
		return id
	case k == typemap.IPv4:
		return netip.AddrFrom4([4]byte{value[3], value[2], value[1], value[0]})
	case k == typemap.IPv6:
		return netip.AddrFrom16([16]byte(value))
	case number.Wire(t).Dimension != number.None:
		return r.amount(t, value)
	}
	return append([]byte{}, value...)
}

func integer(value []byte, signed bool) any {
	if len(value) > 8 {
		return number.Big(value, signed)
	}
	n, order := number.Small(value, signed), bits.Len(uint(len(value)))-1
	if signed {
		return [...]any{int8(n), int16(n), int32(n), n}[order]
	}
	return [...]any{uint8(n), uint16(n), uint32(n), uint64(n)}[order]
}

// amount reads a decimal, a date, a time or an interval.
func (r *valueReader) amount(t *typemap.Type, value []byte) any {
	n := number.Wire(t)
	amount := n.Amount(value)
	var result any
	var fits bool
	switch n.Dimension {
	case number.Instant:
		moment, ok := number.AsTime(amount)
		result, fits = moment.In(r.zoneOf(t)), ok
	case number.Duration:
		nanoseconds := amount.Mul(amount, big.NewRat(1e9, 1)).Num()
		result, fits = time.Duration(nanoseconds.Int64()), nanoseconds.IsInt64()
	case number.Months:
		result, fits = arrow.MonthInterval(amount.Num().Int64()), amount.Num().BitLen() < 32
	default:
		return amount
	}
	if !fits && r.err == nil {
		r.err = &typemap.ValueError{Value: n.Describe(value), Reason: "does not fit", Type: fmt.Sprintf("%T", result)}
	}
	return result
}

func (r *valueReader) zoneOf(t *typemap.Type) *time.Location {
	if t.Kind.IsDate() {
		return time.UTC
	}
	zone, err := textform.LoadZone(cmp.Or(t.Zone, r.zone))
	if err != nil {
		r.err = cmp.Or(r.err, err)
		return time.UTC
	}
	return zone
}
