package main

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
)

const withTypes = string(rowbinary.NamesAndTypes)

func drain(r array.RecordReader) {
	defer r.Release()
	for r.Next() {
		continue
	}
	check(r.Err())
}

func readNative(data []byte, options ...native.Option) contender {
	return timed(func() { drain(must(native.NewReader(bytes.NewReader(data), options...))) })
}

func readRowBinary(data []byte, options ...rowbinary.Option) contender {
	return timed(func() { drain(must(rowbinary.NewReader(bytes.NewReader(data), options...))) })
}

// batches is a workload in Arrow, with the default mapping.
type batches []arrow.RecordBatch

func loadBatches(data []byte) (all batches) {
	for batch, err := range must(native.NewReader(bytes.NewReader(data))).All() {
		check(err)
		batch.Retain()
		all = append(all, batch)
	}
	return all
}

type writer interface {
	Write(arrow.RecordBatch) error
	Close() error
}

func (all batches) writeTo(w writer) {
	for _, batch := range all {
		check(w.Write(batch))
	}
	check(w.Close())
}

func (all batches) writeNative() contender {
	var out bytes.Buffer
	return timed(func() {
		out.Reset()
		all.writeTo(must(native.NewWriter(&out, all[0].Schema())))
	})
}

func (all batches) writeRowBinary() contender {
	return timed(func() { all.writeTo(must(rowbinary.NewWriter(io.Discard, all[0].Schema()))) })
}

func clickHouseReadsRowBinary(w workload) contender {
	return inServer("SELECT * FROM " + w.table(withTypes) + " FORMAT Null")
}

func clickHouseWritesRowBinary(w workload) contender {
	w.inMemory()
	return inServer("INSERT INTO FUNCTION file('/dev/null', RowBinary) SELECT * FROM loaded")
}

func decodeSuite() {
	t := newTable("Native to Arrow, ms", "copy", "ch-go", "clickhouse-go", "default", "vs. peer", "`WithReuse`", "vs. peer", "vs. copy", "zero copy", "vs. peer")
	for _, w := range tables(mixed...) {
		data := w.bytes("Native")
		ms := race(plainCopy(data), chGoDecode(data), driverDecode(data), readNative(data), readNative(data, native.WithReuse()),
			timed(func() { drain(must(native.NewBytesReader(data, native.WithReuse(), native.WithZeroCopy()))) }))
		peer := fastest(ms[1], ms[2])
		t.row(w.name, ms[0], ms[1], ms[2], ms[3], ratio(peer/ms[3]), ms[4], ratio(peer/ms[4]), ratio(ms[0]/ms[4]), ms[5], ratio(peer/ms[5]))
	}
	t.mean()
}

func encodeSuite() {
	t := newTable("Arrow to Native, ms", "copy", "ch-go", "charrow", "vs. ch-go", "vs. copy")
	for _, w := range tables(mixed...) {
		data := w.bytes("Native")
		ms := race(plainCopy(data), chGoEncode(data), loadBatches(data).writeNative())
		t.row(w.name, ms[0], ms[1], ms[2], ratio(ms[1]/ms[2]), ratio(ms[0]/ms[2]))
	}
	t.mean()
}

func rowBinarySuite() {
	t := newTable("RowBinary, ms", "ClickHouse reads", "default", "vs.", "`WithReuse`", "vs.", "ClickHouse writes", "charrow writes", "vs.")
	for _, w := range tables(mixed...) {
		data := w.bytes(withTypes)
		ms := race(clickHouseReadsRowBinary(w), readRowBinary(data), readRowBinary(data, rowbinary.WithReuse()),
			clickHouseWritesRowBinary(w), loadBatches(w.bytes("Native")).writeRowBinary())
		t.row(w.name, ms[0], ms[1], ratio(ms[0]/ms[1]), ms[2], ratio(ms[0]/ms[2]), ms[3], ms[4], ratio(ms[3]/ms[4]))
	}
	t.mean()
}

func eventsSuite() {
	t := newTable("Variant, Dynamic and JSON to Arrow, ms", "peer", "default", "vs.", "`WithReuse`", "vs.")
	row := func(name string, peer, standard, reusing contender) {
		ms := race(peer, standard, reusing)
		t.row(name, ms[0], ms[1], ratio(ms[0]/ms[1]), ms[2], ratio(ms[0]/ms[2]))
	}
	for _, w := range tables("events") {
		data, rows := w.bytes("Native"), w.bytes(withTypes)
		row("Native, against clickhouse-go", driverDecode(data), readNative(data), readNative(data, native.WithReuse()))
		row("Native, against ClickHouse to Arrow", inServer("INSERT INTO FUNCTION file('/dev/null', ArrowStream) SELECT * FROM "+w.table("Native")),
			readNative(data), readNative(data, native.WithReuse()))
		row("RowBinary, against ClickHouse", clickHouseReadsRowBinary(w), readRowBinary(rows), readRowBinary(rows, rowbinary.WithReuse()))
	}

	t = newTable("Many paths and types to Arrow", "Native, MB", "ns a byte", "RowBinary, MB", "ns a byte")
	for _, n := range []int{10, 200, 1000} {
		var types []string
		for i := range min(n, 200) {
			types = append(types, fmt.Sprintf("toFixedString('x', %d)::Dynamic(max_types=254)", i+1))
		}
		for _, w := range []workload{
			{name: fmt.Sprintf("JSON, %d paths", n), query: fmt.Sprintf(`SELECT concat('{"p', toString(cityHash64(number) %% %d), '":', toString(number), '}')::JSON AS j FROM numbers(200000)`, n)},
			{name: fmt.Sprintf("Dynamic, %d types", n), query: fmt.Sprintf("SELECT [%s][cityHash64(number) %% %d + 1] AS d FROM numbers(200000)", strings.Join(types, ", "), n)},
		} {
			if selected(w.name) && (n <= 200 || w.name[0] == 'J') {
				data, rows := w.bytes("Native"), w.bytes(withTypes)
				ms := race(readNative(data, native.WithReuse()), readRowBinary(rows, rowbinary.WithReuse()))
				t.row(w.name, float64(len(data))/1e6, ms[0]*1e6/float64(len(data)), float64(len(rows))/1e6, ms[1]*1e6/float64(len(rows)))
			}
		}
	}
}
