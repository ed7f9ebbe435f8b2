package chadbc

import (
	"errors"
	"net/url"
	"runtime"
	"slices"
	"strings"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/jsonform"
	"github.com/ch-arrow/charrow/internal/textform"
	"github.com/ch-arrow/charrow/typemap"
)

// calledBySQLDriver reports whether ADBC's adapter to database/sql is on the stack.
//
// That adapter drops a decimal's scale, reads a union at the wrong row, turns a NULL in a list into zero, and
// refuses extension types. It has no way to ask for other forms, and a forgotten option would mean wrong values.
func calledBySQLDriver() bool {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, "github.com/apache/arrow-adbc/go/adbc/sqldriver.") {
			return true
		}
	}
	return false
}

// sqlForms make every scalar one that sqldriver reads rightly.
var sqlForms = slices.Concat(
	inForm("bytes", "String"),
	inForm("plain", "LowCardinality", "Enum"),
	inForm("text", "Decimal", "Int128", "UInt128", "Int256", "UInt256", "UUID", "IPv4", "IPv6", "JSON"),
	// sqldriver would wrap an interval that is too long for a time.Duration.
	inForm("ns", "IntervalMicrosecond", "IntervalMillisecond", "IntervalSecond", "IntervalMinute", "IntervalHour",
		"IntervalDay", "IntervalWeek"),
)

func inForm(form string, families ...string) (overrides []typemap.Override) {
	for _, family := range families {
		overrides = append(overrides, typemap.Override{Name: "type:" + family, Form: form})
	}
	return overrides
}

// scannable takes over a result in sqlForms, and returns one that sqldriver reads rightly:
// bytes become strings, which in Go need not be UTF-8, and what has no plain Go form becomes JSON text.
func scannable(src *column.Reader, mem memory.Allocator) *column.Reader {
	fields := src.Schema().Fields()
	asJSON := make([]bool, len(fields))
	for i, f := range fields {
		dt := plainType(f.Type)
		if f.Type.ID() == arrow.INTERVAL_MONTH_DAY_NANO { // sqldriver knows it, but not inside a list
			dt = f.Type
		}
		fields[i] = arrow.Field{Name: f.Name, Type: dt, Nullable: f.Nullable}
		if dt == nil {
			fields[i].Type, fields[i].Nullable, asJSON[i] = arrow.BinaryTypes.LargeString, true, true
		}
	}
	schema := arrow.NewSchema(fields, nil)
	return column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		if !src.Next() {
			return nil, src.Err()
		}
		batch := src.RecordBatch()
		arrays := make([]arrow.Array, len(fields))
		for i, values := range batch.Columns() {
			var err error
			if asJSON[i] {
				arrays[i], err = jsonText(src.Schema().Field(i), values, mem)
			} else {
				data := retype(values.Data(), fields[i].Type)
				arrays[i] = array.MakeFromData(data)
				data.Release()
			}
			if err != nil {
				return nil, describe(err)
			}
			defer arrays[i].Release()
		}
		return []arrow.RecordBatch{array.NewRecordBatch(schema, arrays, batch.NumRows())}, nil
	}, src.Release)
}

// plainType returns dt with strings for bytes, or nil unless it is a scalar, or lists and maps of them without NULLs.
func plainType(dt arrow.DataType) arrow.DataType {
	inner := func(f arrow.Field) arrow.DataType {
		if f.Nullable {
			return nil
		}
		return plainType(f.Type)
	}
	switch dt := dt.(type) {
	case *arrow.BinaryType:
		return arrow.BinaryTypes.String
	case *arrow.FixedSizeBinaryType:
		return arrow.BinaryTypes.LargeString
	case *arrow.LargeListType:
		if elem := inner(dt.ElemField()); elem != nil {
			return arrow.LargeListOfNonNullable(elem)
		}
	case *arrow.MapType:
		key, item := inner(dt.KeyField()), inner(dt.ItemField())
		if key != nil && item != nil && !arrow.IsNested(key.ID()) {
			return arrow.MapOf(key, item)
		}
	case arrow.NestedType, arrow.ExtensionType, *arrow.NullType, *arrow.MonthDayNanoIntervalType:
	default:
		return dt
	}
	return nil
}

// retype returns the same values under the type that plainType gives.
func retype(data arrow.ArrayData, dt arrow.DataType) arrow.ArrayData {
	nested, ok := dt.(arrow.NestedType)
	if !ok && dt.ID() == data.DataType().ID() {
		data.Retain()
		return data
	}
	buffers := data.Buffers()
	if fixed, ok := data.DataType().(*arrow.FixedSizeBinaryType); ok {
		offsets := make([]int64, data.Offset()+data.Len()+1)
		for i := range offsets {
			offsets[i] = int64(i) * int64(fixed.ByteWidth)
		}
		buffers = []*memory.Buffer{buffers[0], memory.NewBufferBytes(arrow.GetBytes(offsets)), buffers[1]}
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = retype(child, nested.Fields()[i].Type)
		defer children[i].Release()
	}
	return array.NewData(dt, data.Len(), buffers, children, data.NullN(), data.Offset())
}

var errNotJSON = errors.New("a string that is not UTF-8, or an Enum value without a label, has no JSON text; " +
	"select that part as a column of its own")

func jsonText(field arrow.Field, values arrow.Array, mem memory.Allocator) (arrow.Array, error) {
	builder := array.NewLargeStringBuilder(mem)
	defer builder.Release()
	err := convert.Inspect(field, values, 0, values.Len(), func(c *column.Column, origin typemap.Origin) error {
		printer := jsonform.NewPrinter(textform.Rules{Zone: origin.Zone})
		printValue := printer.Of(origin.Type)
		for row := range c.Len {
			if text := string(printValue(nil, c, row)); text == "null" {
				builder.AppendNull()
			} else {
				builder.Append(text)
			}
		}
		if printer.Damaged {
			return errNotJSON
		}
		return printer.Err
	})
	if err != nil {
		return nil, err
	}
	return builder.NewArray(), nil
}

// checkForSQL refuses the options that database/sql cannot work with.
func checkForSQL(options map[string]string) error {
	uri, given := options[adbc.OptionKeyURI]
	if !given {
		return errorf(adbc.StatusInvalidArgument, "write the data source as uri=URL, such as uri=clickhouse://host/db")
	}
	_, query, _ := strings.Cut(uri, "?")
	if keys, _ := url.ParseQuery(query); keys.Has("max_open_conns") { // client.New reports a bad query
		return errorf(adbc.StatusInvalidArgument,
			"database/sql has a pool of its own, so use its SetMaxOpenConns in the place of max_open_conns")
	}
	return nil
}
