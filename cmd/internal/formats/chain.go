package formats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/typemap"
)

// Read returns the batches of one or more files, one after another, with the schema of the first.
// The others may be of any format, and need the same names and ClickHouse types, in any order.
// With a structure, its Nullable columns are NULL in the files that lack them.
func Read(files []File, o ReadOptions) (array.RecordReader, error) {
	if err := o.Config.Finish(); err != nil {
		return nil, err
	}
	c := &chain{files: files, options: o.forAll(files)}
	if err := c.open(); err != nil {
		return nil, err
	}
	if c.current == nil {
		return nil, fmt.Errorf("%s: %w", files[0].Name, ErrEmpty)
	}
	c.schema, c.first = c.current.Schema(), c.name
	if len(c.files) > 0 && c.options.Config.Structure != nil {
		if err := c.widen(); err != nil {
			c.close()
			return nil, err
		}
	}
	return column.NewReader(c.schema, c.next, c.close), nil
}

// forAll returns the options for a list of files. Each notice is given once.
func (o ReadOptions) forAll(files []File) ReadOptions {
	if notify := o.Config.Notify; notify != nil {
		given := map[string]bool{}
		o.Config.Notify = func(notice string) {
			if !given[notice] {
				given[notice] = true
				notify(notice)
			}
		}
	}
	// The form struct keeps types that JSON's text lacks. Where there is only text, the sink would just undo it.
	mayHaveTypes := func(file File) bool {
		format, _ := Detect(file.Name)
		format = cmp.Or(o.Format, format, Native)
		return format.IsClickHouse()
	}
	if mapping := &o.Config.Mapping; !slices.ContainsFunc(files, mayHaveTypes) {
		isJSON := func(d typemap.Override) bool { return d.Name == "type:JSON" }
		mapping.Defaults = slices.DeleteFunc(slices.Clone(mapping.Defaults), isJSON)
	}
	return o
}

type chain struct {
	files       []File // those that are left
	options     ReadOptions
	schema      *arrow.Schema
	first, name string
	current     array.RecordReader
}

func (c *chain) close() {
	if c.current != nil {
		c.current.Release()
		c.current = nil
	}
}

// open moves to the next file that is not an empty dump, if there is one.
func (c *chain) open() error {
	c.close()
	for len(c.files) > 0 {
		file := c.files[0]
		c.files, c.name = c.files[1:], file.Name
		src, err := Open(file, c.options)
		if !errors.Is(err, ErrEmpty) {
			c.current = src
			return err
		}
	}
	return nil
}

// widen adds the structure's Nullable columns to the schema, as a later file may have them.
func (c *chain) widen() error {
	config := &c.options.Config
	var names []string
	for _, column := range config.Structure {
		names = append(names, column.Name)
	}
	var absent []typemap.Column
	var chosen []int
	for i, column := range config.Structure {
		wanted := len(config.Columns) == 0 && !slices.Contains(config.Exclude, column.Name)
		if wanted && column.Type.HoldsNull() && !c.schema.HasField(column.Name) {
			absent, chosen = append(absent, column), append(chosen, i)
		}
	}
	if absent == nil {
		return nil
	}
	added, err := config.MappingOf(names, chosen).Schema(absent)
	if err != nil {
		return err
	}
	fields, metadata := slices.Concat(c.schema.Fields(), added.Fields()), c.schema.Metadata()
	slices.SortStableFunc(fields, func(a, b arrow.Field) int {
		return cmp.Compare(uint(slices.Index(names, a.Name)), uint(slices.Index(names, b.Name))) // others come last
	})
	c.schema = arrow.NewSchema(fields, &metadata)
	return c.conform()
}

// conform gives the current file the schema of the chain.
func (c *chain) conform() error {
	config := &c.options.Config
	shape, err := convert.Conform(c.current.Schema(), c.schema, config.CastOptions(), config.Structure != nil)
	if err != nil {
		return fmt.Errorf("%s differs from %s: %w; to cast both to common types, use %w",
			c.name, c.first, err, typemap.Hint{Option: "WithStructure"})
	}
	c.current = shape.Reader(c.current, config.Allocator())
	return nil
}

func (c *chain) next() ([]arrow.RecordBatch, error) {
	for c.current != nil && !c.current.Next() {
		if err := c.current.Err(); err != nil {
			return nil, c.named(err)
		}
		if err := c.open(); err != nil || c.current == nil {
			return nil, err
		}
		if err := c.conform(); err != nil {
			return nil, err
		}
	}
	c.current.RecordBatch().Retain()
	return []arrow.RecordBatch{c.current.RecordBatch()}, nil
}

// named adds the file's name to an error that came up while its batches were made to conform.
func (c *chain) named(err error) error {
	if _, bare := err.(*typemap.Error); bare { //nolint:errorlint // Open has wrapped every other
		return fmt.Errorf("%s: %w", c.name, err)
	}
	return err
}

// SameSchema compares names, Arrow types and ClickHouse types.
func SameSchema(want, got *arrow.Schema) error {
	if want.NumFields() != got.NumFields() {
		return fmt.Errorf("it has %d columns, not %d", got.NumFields(), want.NumFields())
	}
	describe := func(field arrow.Field) string {
		if origin, ok := typemap.OriginOf(field); ok {
			return fmt.Sprintf("%q %s (%s)", field.Name, origin.Type, field.Type)
		}
		return fmt.Sprintf("%q %s, nullable: %t", field.Name, field.Type, field.Nullable)
	}
	for i, field := range want.Fields() {
		if w, g := describe(field), describe(got.Field(i)); w != g || !arrow.TypeEqual(field.Type, got.Field(i).Type) {
			return fmt.Errorf("column %d is %s, not %s", i+1, g, w)
		}
	}
	return nil
}
