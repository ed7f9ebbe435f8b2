package arrowconv_test

import (
	"bytes"
	"fmt"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowconv"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

func read(t *testing.T, block []byte, overrides ...string) []arrow.RecordBatch {
	t.Helper()
	r, err := native.NewBytesReader(block, native.WithOverrides(Overrides(t, overrides...)...))
	batches, err := Collect(t, r, err)
	require.NoError(t, err)
	return batches
}

func TestValue(t *testing.T) {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	for _, c := range []struct {
		typeName string
		body     []byte
		want     any
	}{
		{"Int8", Bytes("ff"), int8(-1)},
		{"UInt16", Bytes("ffff"), uint16(65535)},
		{"UInt64", Bytes(-1), uint64(1<<64 - 1)},
		{"Int128", Bytes(-2, -1), big.NewInt(-2)},
		{"BFloat16", Bytes("a03f"), float32(1.25)},
		{"Bool", Bytes("01"), true},
		{"Decimal(9, 2)", Bytes("7d000000"), big.NewRat(5, 4)},
		{"FixedString(2)", Bytes("6100"), []byte("a\x00")},
		{"Enum8('a' = -3)", Bytes("fd"), "a"},
		{"Date", Bytes("0100"), time.Date(1970, 1, 2, 0, 0, 0, 0, time.UTC)},
		{"DateTime64(1, 'Asia/Tokyo')", Bytes(-1), time.Date(1970, 1, 1, 8, 59, 59, 9e8, tokyo)},
		{"Time64(3)", Bytes(-1500), -1500 * time.Millisecond},
		{"IntervalYear", Bytes(2), arrow.MonthInterval(24)},
		{"UUID", Bytes("e711b35c04c4f061 a0dbd36a00a67b90"), uuid.MustParse("61f0c404-5cb3-11e7-907b-a6006ad3dba0")},
		{"IPv4", Bytes("0100007f"), netip.MustParseAddr("127.0.0.1")},
		{"IPv6", Bytes(0, "0000000000000001"), netip.MustParseAddr("::1")},
		{"Nullable(UInt8)", Bytes("01 07"), nil},
		{"LowCardinality(String)", Bytes(1, 0x600, 1, Text("a"), 1, "00"), "a"},
		{"Array(Nullable(UInt8))", Bytes(2, "00 01 07 00"), []any{uint8(7), nil}},
		{"Tuple(a UInt8)", Bytes("07"), map[string]any{"a": uint8(7)}},
		{"Point", Bytes("000000000000f03f", 0), []any{1.0, 0.0}},
		{"Map(UInt8, Bool)", Bytes(2, "07 07 00 01"), []arrowconv.Entry{{uint8(7), false}, {uint8(7), true}}},
		{"Variant(String, UInt8)", Bytes(0, "01 07"), uint8(7)},
		{"Dynamic", Bytes(1, "01 01", Text("IPv4"), 0, "00 04030201"), netip.MustParseAddr("1.2.3.4")},
		{"JSON(a UInt8)", Bytes(1, Text(`{"a":1,"b":{"c":"x"}}`)), map[string]any{"a": uint8(1), "b.c": "x"}},
		{"AggregateFunction(count)", Bytes("07"), []byte{7}},
	} {
		got, err := arrowconv.Value(read(t, Block(c.typeName, 1, c.body))[0], 0, 0)
		require.NoError(t, err)
		assert.Equal(t, c.want, got, c.typeName)
	}

	batch := Batch(Array(t, arrow.ListOf(arrow.ListOf(arrow.PrimitiveTypes.Int8)), `[[null, []]]`), true)
	got, err := arrowconv.Value(batch, 0, 0)
	require.NoError(t, err)
	assert.Equal(t, []any{nil, []any{}}, got)
	_, err = arrowconv.Value(batch, 0, 1)
	require.ErrorContains(t, err, "no column 0, row 1")
	_, err = arrowconv.Value(read(t, Block("IntervalWeek", 1, 1<<20))[0], 0, 0)
	assert.ErrorContains(t, err, "does not fit time.Duration")
}

func TestValueOfEveryTypeIsTheSameInEveryForm(t *testing.T) {
	forms := []string{
		"type:Date=integer", "type:Enum=integer", "type:Decimal=bytes", "type:UUID=text", "type:IPv4=integer",
		"type:Int256=text", "type:DateTime=text", "type:LowCardinality=plain", "type:Variant=struct",
	}
	values := 0
	for _, name := range []string{"scalars.native", "sparse.native", "dynamic.native"} {
		plain, changed := read(t, Golden(t, name)), read(t, Golden(t, name), forms...)
		for b, batch := range plain {
			for i, field := range batch.Schema().Fields() {
				for row := range int(batch.NumRows()) {
					want, err := arrowconv.Value(batch, i, row)
					require.NoError(t, err)
					got, err := arrowconv.Value(changed[b], i, row)
					require.NoError(t, err)
					require.Equal(t, fmt.Sprintf("%T %[1]v", want), fmt.Sprintf("%T %[1]v", got), field.Name)
					values++
				}
			}
		}
	}
	assert.Greater(t, values, 300)
}

func written(t *testing.T, values arrow.Array) []byte {
	t.Helper()
	defer values.Release()
	batch := Batch(values, true)
	defer batch.Release()
	var out bytes.Buffer
	w, err := native.NewWriter(&out, batch.Schema())
	require.NoError(t, WriteAll(w, err, batch))
	return out.Bytes()
}

func TestArraysFromGoValues(t *testing.T) {
	numbers, err := arrowconv.NewBigIntArray(typemap.Int128, []*big.Int{big.NewInt(-2), nil}, Allocator(t))
	require.NoError(t, err)
	assert.Equal(t, Block("Nullable(Int128)", 2, "00 01", -2, -1, 0, 0), written(t, numbers))
	_, err = arrowconv.NewBigIntArray(typemap.UInt256, []*big.Int{nil, big.NewInt(-1)}, Allocator(t))
	require.EqualError(t, err, "row 2: -1 does not fit UInt256")
	_, err = arrowconv.NewBigIntArray(typemap.Int64, nil, nil)
	require.ErrorContains(t, err, "Int64 is not")

	addresses := []netip.Addr{netip.MustParseAddr("1.2.3.4"), {}}
	v4, err := arrowconv.NewIPArray(typemap.IPv4, addresses, Allocator(t))
	require.NoError(t, err)
	assert.Equal(t, Block("Nullable(IPv4)", 2, "00 01 04030201 00000000"), written(t, v4))
	v6, err := arrowconv.NewIPArray(typemap.IPv6, addresses[:1], nil)
	require.NoError(t, err)
	assert.Equal(t, Block("Nullable(IPv6)", 1, "00", 0, "0000ffff01020304"), written(t, v6))
	_, err = arrowconv.NewIPArray(typemap.IPv4, []netip.Addr{netip.IPv6Loopback()}, nil)
	require.ErrorContains(t, err, "::1 does not fit IPv4")
	_, err = arrowconv.NewIPArray(typemap.IPv6, []netip.Addr{netip.MustParseAddr("fe80::1%eth0")}, nil)
	assert.ErrorContains(t, err, "does not fit IPv6")
}

func TestRecastOptions(t *testing.T) {
	pair := arrow.StructOf(arrow.Field{Name: "a", Type: arrow.PrimitiveTypes.Float64, Nullable: true})
	batch := Batch(Array(t, pair, `[{"a": 1.5}, {"a": null}]`), true)
	src, err := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	require.NoError(t, err)
	columns, notices := Structure(t, "c Tuple(a Int8, b String)"), 0
	r, err := arrowconv.Recast(src, columns, typemap.Mapping{}, Allocator(t),
		arrowconv.WithRound(), arrowconv.WithNullAsDefault(), arrowconv.WithNotices(func(string) { notices++ }))
	batches, err := Collect(t, r, err)
	require.NoError(t, err)
	assert.JSONEq(t, `[{"a": 2, "b": ""}, {"a": 0, "b": ""}]`, JSON(t, batches, "c"))
	assert.Equal(t, 1, notices)
	_, err = arrowconv.Recast(src, columns, typemap.Mapping{}, nil, arrowconv.WithLimits(typemap.Limits{Depth: 1}))
	assert.ErrorAs(t, err, new(*typemap.LimitError))
}
