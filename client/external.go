package client

import (
	"bytes"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/typemap"
)

type externalTable struct {
	name    string
	batches []arrow.RecordBatch
}

// WithExternalTable sends batches with a query, which can read them as a table of that name:
//
//	c.Query(ctx, "SELECT * FROM events WHERE id IN wanted", client.WithExternalTable("wanted", ids))
//
// There must be a batch, if only an empty one, to give the schema. Its types come from [typemap.Infer].
// The name is of letters, digits and underscores. The batches must live until Query returns.
func WithExternalTable(name string, batches ...arrow.RecordBatch) Option {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	return option("WithExternalTable", inQuery, func(r *request) {
		r.require(name != "" && strings.Trim(name, plain) == "", "%q cannot be the name of an external table", name)
		r.require(len(batches) > 0, "the external table %q has no batch to give its schema", name)
		r.require(!slices.ContainsFunc(r.external, func(t externalTable) bool { return t.name == name }),
			"the external table %q is given twice", name)
		r.external = append(r.external, externalTable{name, batches})
	})
}

// encode returns the blocks of an external table, of which there is at least one, and their columns.
func (t externalTable) encode(r *request) ([]byte, []typemap.Column, error) {
	config := &stream.Config{}
	_ = config.Finish() // the defaults are valid
	r.configureWriter(config)
	if r.endpoint.http {
		config.Frames = 0 // the parts of a form are never in frames
	}
	var out bytes.Buffer
	w, err := newBlockWriter(&out, config, t.batches[0].Schema(), t.name)
	if err != nil {
		return nil, nil, err
	}
	for _, batch := range t.batches {
		if err := w.write(batch); err != nil {
			return nil, nil, err
		}
	}
	if w.rows == 0 {
		err = w.writeEmpty()
	}
	return out.Bytes(), w.sink.Columns, err
}
