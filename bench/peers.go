package main

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	driverproto "github.com/ClickHouse/clickhouse-go/v2/lib/proto"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// plainCopy copies data to memory that is already in use.
func plainCopy(data []byte) contender {
	dst := bytes.Clone(data)
	return timed(func() { copy(dst, data) })
}

// chGoColumns returns a function that makes ch-go's columns for a dump.
func chGoColumns(data []byte) func() proto.Results {
	r := must(native.NewBytesReader(data, native.WithOverrides(typemap.Override{Name: "String", Form: "bytes"})))
	defer r.Release()
	fields := r.Schema().Fields()
	return func() (results proto.Results) {
		for _, field := range fields {
			var c proto.Column = proto.NewMap(new(proto.ColStr).LowCardinality(), new(proto.ColStr))
			if name := must(typemap.Infer(field)).String(); name != string(c.Type()) && name != "Map(LowCardinality(String), String)" {
				var auto proto.ColAuto
				if err := auto.Infer(proto.ColumnType(name)); err != nil {
					panic(err) // it has no such column
				}
				c = auto.Data
			}
			results = append(results, proto.ResultColumn{Name: field.Name, Data: c})
		}
		return results
	}
}

// eachBlock calls decode until the data ends.
func eachBlock(data []byte, decode func(*proto.Reader) error) {
	src := bytes.NewReader(data)
	for r := proto.NewReader(src); ; {
		if err := decode(r); errors.Is(err, io.EOF) && src.Len() == 0 {
			return
		} else if err != nil {
			panic(err)
		}
	}
}

// chGoDecode decodes into the same columns each time, and makes no Arrow.
func chGoDecode(data []byte) contender {
	var results proto.Results
	return orNil(timed(func() {
		if results == nil {
			results = chGoColumns(data)()
		}
		eachBlock(data, func(r *proto.Reader) error { return new(proto.Block).DecodeRawBlock(r, 0, results) })
	}))
}

func driverDecode(data []byte) contender {
	return orNil(timed(func() {
		eachBlock(data, func(r *proto.Reader) error {
			block := driverproto.Block{ServerContext: &column.ServerContext{VersionMajor: 26, VersionMinor: 7, Timezone: time.UTC}}
			return block.Decode(r, 0)
		})
	}))
}

// chGoEncode encodes from ch-go's own columns, which are ready before it is timed.
func chGoEncode(data []byte) contender {
	var blocks []proto.Results
	var buffer proto.Buffer
	return orNil(timed(func() {
		if blocks == nil {
			newColumns := chGoColumns(data)
			eachBlock(data, func(r *proto.Reader) error {
				blocks = append(blocks, newColumns())
				return new(proto.Block).DecodeRawBlock(r, 0, blocks[len(blocks)-1])
			})
			blocks = blocks[:len(blocks)-1]
		}
		buffer.Reset()
		for _, results := range blocks {
			input := make([]proto.InputColumn, len(results))
			for i, c := range results {
				input[i] = proto.InputColumn{Name: c.Name, Data: c.Data.(proto.ColInput)}
			}
			check(proto.Block{Columns: len(input), Rows: results.Rows()}.EncodeRawBlock(&buffer, 0, input))
		}
	}))
}
