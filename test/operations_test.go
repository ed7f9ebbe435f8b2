//go:build integration

package test

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	arrowcsv "github.com/apache/arrow-go/v18/arrow/csv"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

// operands are the rows of the table in docs/types.md. Each has a type, and its lowest, highest and middle value.
var operands = [][3]string{
	{"Integers to 64 bits", "Int64", "1, 256, 2"},
	{"Floats", "BFloat16", "-1.5, 256, 2"},
	{"Bool", "Bool", "false, true"},
	{"Wide integers", "Int128", "1, 256, 2"},
	{"Decimal, to 38 digits", "Decimal(9, 2)", "-1.5, 256, 2"},
	{"Decimal, above", "Decimal(50, 2)", "-1.5, 256, 2"},
	{"String", "String", "'a', 'c', 'b'"},
	{"FixedString", "FixedString(2)", "'aa', 'cc', 'bb'"},
	{"Date, Date32", "Date", "'1999-01-01', '2024-01-01', '2000-01-01'"},
	{"DateTime, DateTime64", "DateTime64(3, 'Asia/Tokyo')", "'1999-01-01', '2024-01-01', '2000-01-01'"},
	{"Time, Time64", "Time", "'-00:00:01', '100:00:00', '20:00:00'"},
	{"IntervalMonth", "IntervalMonth", "-1, 256, 2"},
	{"Enum", "Enum8('z' = 1, 'y' = 2, 'x' = 3)", "'z', 'x', 'y'"},
	{"UUID", "UUID", "'00000001-0000-0000-0000-000000000001', '00000100-0000-0000-0000-000000000100', " +
		"'00000002-0000-0000-0000-000000000002'"},
	{"IPv4", "IPv4", "'1.0.0.9', '10.0.0.1', '2.0.0.2'"},
	{"IPv6", "IPv6", "'1::9', '10::1', '2::2'"},
	{"LowCardinality", "LowCardinality(String)", "'a', 'c', 'b'"},
	{"Array", "Array(Int8)", "[], [2], [1, 3]"},
	{"Tuple", "Tuple(a Int8)", "tuple(1), tuple(3), tuple(2)"},
	{"Map", "Map(String, Int8)", "map(), map('b', 1), map('a', 2)"},
	{"Variant", "Variant(String, UInt8)", "'a', toUInt8(2), 'b'"},
	{"Dynamic", "Dynamic", "'a', toUInt8(2), 'b'"},
	{"JSON", "JSON", `'{"a":1}', '{"a":3}', '{"a":2}'`},
	{"Point", "Point", "(1, 1), (3, 3), (2, 2)"},
	{"QBit", "QBit(Float32, 1)", "[1], [3], [2]"},
}

// operand is a column, and the engine's RowBinary of each of its values.
type operand struct {
	t      *testing.T
	column typemap.Column
	field  arrow.Field
	values arrow.Array
	rows   [][]byte
}

var errWrong = errors.New("wrong")

// expect checks that got holds the given rows of o.
func (o operand) expect(got arrow.Array, err error, rows ...int) error {
	if err != nil {
		return err
	}
	field := o.field
	field.Type = got.DataType()
	schema := arrow.NewSchema([]arrow.Field{field}, nil)
	var out, want bytes.Buffer
	w, err := rowbinary.NewWriter(&out, schema,
		rowbinary.WithFormat(rowbinary.Plain), rowbinary.WithStructure([]typemap.Column{o.column}))
	err = testkit.WriteAll(w, err, array.NewRecordBatch(schema, []arrow.Array{got}, int64(got.Len())))
	for _, row := range rows {
		want.Write(o.rows[row])
	}
	if err != nil || !bytes.Equal(want.Bytes(), out.Bytes()) {
		return errWrong
	}
	return nil
}

func (o operand) all() []int    { return []int{0, 1, 2}[:len(o.rows)] }
func (o operand) sorted() []int { return slices.Concat([]int{0}, o.all()[2:], []int{1}) }

func (o operand) batch() arrow.RecordBatch {
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{o.field}, nil), []arrow.Array{o.values}, -1)
}

var operations = []struct {
	name string
	run  func(ctx context.Context, o operand) error
}{
	{"sort", func(ctx context.Context, o operand) error {
		got, err := compute.SortArray(ctx, o.values, compute.DefaultSortKey())
		return o.expect(got, err, o.sorted()...)
	}},
	{"greater", func(ctx context.Context, o operand) error {
		// Each value is set against the one before it in the order, and the lowest against itself.
		before := fmt.Sprint([]int{0, o.sorted()[len(o.rows)-2], 0}[:len(o.rows)])
		indexes := testkit.Array(o.t, arrow.PrimitiveTypes.Int8, strings.ReplaceAll(before, " ", ","))
		lower, err := compute.TakeArray(ctx, o.values, indexes)
		if err != nil {
			return err
		}
		got, err := compute.CallFunction(ctx, "greater", nil, compute.NewDatum(o.values), compute.NewDatum(lower))
		want := fmt.Sprint([]bool{false, true, true}[:len(o.rows)])
		if err == nil && got.(*compute.ArrayDatum).MakeArray().String() != want {
			return errWrong
		}
		return err
	}},
	{"unique", func(ctx context.Context, o operand) error {
		got, err := compute.UniqueArray(ctx, o.values)
		return o.expect(got, err, o.all()...)
	}},
	{"filter", func(ctx context.Context, o operand) error {
		mask := testkit.Array(o.t, arrow.FixedWidthTypes.Boolean, "[false, true, false]")
		mask = array.NewSlice(mask, 0, int64(len(o.rows)))
		got, err := compute.FilterArray(ctx, o.values, mask, compute.FilterOptions{})
		return o.expect(got, err, 1)
	}},
	{"cast to utf8", func(ctx context.Context, o operand) error {
		got, err := compute.CastToType(ctx, o.values, arrow.BinaryTypes.String)
		return o.expect(got, err, o.all()...)
	}},
	{"Concatenate", func(_ context.Context, o operand) error {
		got, err := array.Concatenate([]arrow.Array{o.values, o.values}, memory.DefaultAllocator)
		return o.expect(got, err, slices.Repeat(o.all(), 2)...)
	}},
	{"csv", func(_ context.Context, o operand) error {
		var out bytes.Buffer
		w := arrowcsv.NewWriter(&out, o.batch().Schema())
		if err := errors.Join(w.Write(o.batch()), w.Flush()); err != nil {
			return err
		}
		lines, err := csv.NewReader(&out).ReadAll()
		if err != nil || !o.column.Type.Kind.IsScalar() && len(lines) == len(o.rows) { // it has its own way with lists
			return err
		}
		cells := array.NewStringBuilder(memory.DefaultAllocator)
		cells.AppendValues(slices.Concat(lines...), nil)
		return o.expect(cells.NewArray(), nil, o.all()...)
	}},
	{"IPC", func(_ context.Context, o operand) error {
		var out bytes.Buffer
		w := ipc.NewWriter(&out, ipc.WithSchema(o.batch().Schema()))
		if err := testkit.WriteAll(w, nil, o.batch()); err != nil {
			return err
		}
		r, err := ipc.NewReader(&out)
		if err != nil {
			return err
		}
		batch, err := r.Read()
		if err != nil {
			return err
		}
		return o.expect(batch.Column(0), nil, o.all()...)
	}},
	{"pqarrow", func(ctx context.Context, o operand) error {
		var out bytes.Buffer
		properties := pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())
		w, err := pqarrow.NewFileWriter(o.batch().Schema(), &out, nil, properties)
		if err := testkit.WriteAll(w, err, o.batch()); err != nil {
			return err
		}
		file := bytes.NewReader(out.Bytes())
		table, err := pqarrow.ReadTable(ctx, file, nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		if err != nil {
			return err
		}
		return o.expect(table.Column(0).Data().Chunk(0), nil, o.all()...)
	}},
}

// outcome runs an operation on a column as it was read, and then on a slice, whose offset takes other paths.
func outcome(o operand, dumps [2][]byte, form string, run func(context.Context, operand) error) (result string) {
	var options []native.Option
	if form != "" {
		options = append(options, native.WithOverrides(typemap.Override{Name: "c", Form: form}))
	}
	defer func() {
		if recover() != nil {
			result = "panics"
		}
	}()
	for start, dump := range dumps {
		r, err := native.NewBytesReader(dump, options...)
		if err != nil {
			return "has no such form"
		}
		batches, err := testkit.Collect(o.t, r, nil)
		require.NoError(o.t, err)
		o.field = batches[0].Schema().Field(0)
		o.values = array.NewSlice(batches[0].Column(0), int64(start), batches[0].NumRows())
		switch err := run(o.t.Context(), o); {
		case err != nil && start > 0:
			return "not slices"
		case errors.Is(err, errWrong):
			return "wrong"
		case err != nil:
			return "no"
		}
	}
	return "yes"
}

func TestDocsSayWhatArrowGoTakes(t *testing.T) {
	header := []string{"Column"}
	for _, operation := range operations {
		header = append(header, operation.name)
	}
	table := "| " + strings.Join(header, " | ") + " |\n" + strings.Repeat("|---", len(header)) + "|\n"
	for _, row := range operands {
		o := operand{t: t, column: testkit.Structure(t, "c "+row[1])[0]}
		values := fmt.Sprintf("CAST((%s) AS Tuple(%s))", row[2], strings.Repeat(row[1]+", ", 2)+row[1])
		if row[1] == "Bool" {
			values = "(" + row[2] + ")"
		}
		var picks []string
		for i := range 3 - strings.Count(row[1], "Bool") {
			picks = append(picks, fmt.Sprintf("%s.%d", values, i+1))
			o.rows = append(o.rows, query(t, "SELECT "+picks[i]+" FORMAT RowBinary"))
		}
		var dumps [2][]byte // the second has one more value in front
		for i, list := range [][]string{picks, slices.Concat(picks[1:2], picks)} {
			sql := fmt.Sprintf("SELECT CAST(arrayJoin([%s]) AS %s) AS c", strings.Join(list, ", "), row[1])
			dumps[i] = query(t, sql+" FORMAT Native")
		}

		cells := []string{row[0]}
		for _, operation := range operations {
			cell := outcome(o, dumps, "", operation.run)
			forms := []string{"plain", "struct", "text", "integer"}
			if operation.name == "sort" || operation.name == "greater" {
				forms = []string{"plain", "decimal(38)", "integer"} // text has an order of its own
				if !o.column.Type.Kind.IsEnum() {                   // which is that of an Enum's dictionary
					assert.NotEqual(t, "wrong", cell, "%s of %s must be right or refused", operation.name, row[1])
				}
			}
			helps := func(form string) bool { return cell != "yes" && outcome(o, dumps, form, operation.run) == "yes" }
			if i := slices.IndexFunc(forms, helps); i >= 0 {
				cell += "; `" + forms[i] + "`"
			}
			cells = append(cells, cell)
		}
		table += "| " + strings.Join(cells, " | ") + " |\n"
	}
	if !strings.Contains(string(load(t, engine.Root("docs", "types.md"))), table) {
		t.Errorf("docs/types.md should have this table:\n%s", table)
	}
}
