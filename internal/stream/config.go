// Package stream holds what the Native and RowBinary readers and writers and the client share.
package stream

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Config is the options of both formats.
type Config struct {
	Memory      memory.Allocator
	Reuse       bool
	Mapping     typemap.Mapping
	Structure   []typemap.Column
	Layout      layout.Options
	Frames      wire.Method // 0 for no frames
	NullAsEmpty bool
	Revision    int
}

// Finish checks the options and fills in their defaults.
func (c *Config) Finish() (err error) {
	if c.Revision < 0 || c.Revision > maxRevision {
		return fmt.Errorf("protocol revision %d is not supported; take the dump with client_protocol_version=%d or lower", c.Revision, maxRevision)
	}
	if slices.ContainsFunc(c.Structure, func(column typemap.Column) bool { return column.Type == nil }) {
		return errors.New("a column of the structure has no type")
	}
	if len(c.Structure) == 0 {
		c.Structure = nil
	}
	c.Layout.Limits, err = c.Layout.Limits.WithDefaults()
	return err
}

// Source is an input with the memory of the batch that is being read from it.
type Source struct {
	layout.Reader
	head []byte
}

// NewSource returns a Source on in, whose frames it unpacks if the options say so.
func (c *Config) NewSource(in *wire.Input) *Source {
	if c.Frames != 0 {
		in = wire.NewInput(wire.NewFrameReader(in, c.Layout.Limits.FrameSize))
	}
	s := c.NewRawSource(in)
	if in.Fill(1) == nil { // a failure comes up again at the first read
		s.head = slices.Clone(in.Window()[:min(len(in.Window()), wire.HeadSize)])
	}
	return s
}

// NewRawSource returns a Source on in, without reading from it.
func (c *Config) NewRawSource(in *wire.Input) *Source {
	arena := &column.Arena{Memory: c.Memory, AnyAlignment: c.Mapping.ZeroCopy}
	if c.Memory == nil && !c.Reuse {
		arena.Memory = memory.DefaultAllocator
	}
	return &Source{Reader: layout.Reader{Input: in, Budget: layout.Budget{Arena: arena, Limits: &c.Layout.Limits}}}
}

// Explain adds what the input seems to be to an error at its start.
func (s *Source) Explain(err error, format string) error {
	what := wire.Diagnose(s.head)
	if what == "" {
		return err
	}
	if format == "Native" { // the cause would only quote bytes of another format, whereas a row may start with anything
		return fmt.Errorf("the input is not %s: it seems to be %s%.0w", format, what, err)
	}
	return fmt.Errorf("the input is not %s: it seems to be %s (%w)", format, what, err)
}

// Header reads the header of a RowBinary format.
func (s *Source) Header(withTypes, binaryTypes bool) (columns []typemap.Column, err error) {
	count, err := s.Count("Columns", s.Limits.Columns)
	if err == nil && count == 0 {
		err = errors.New("the header has no columns")
	}
	for i := 0; i < count && err == nil; i++ {
		var name []byte
		name, err = s.Name(s.Limits)
		columns = append(columns, typemap.Column{Name: string(name)})
	}
	for i := 0; i < count && err == nil && withTypes; i++ {
		if columns[i].Type, _, err = s.Type(binaryTypes); err != nil {
			err = wire.InColumn(columns[i].Name, err)
		}
	}
	return columns, err
}

// NewDecoder returns the decoder of the given columns, and their layouts.
func (c *Config) NewDecoder(columns []typemap.Column) (*convert.Decoder, []layout.Layout, error) {
	decoder, err := convert.NewDecoder(columns, c.Mapping, c.Layout)
	if err != nil {
		return nil, nil, err
	}
	layouts, err := newLayouts(columns, decoder.LayoutOptions)
	return decoder, layouts, err
}

func newLayouts(columns []typemap.Column, options func(i int) layout.Options) ([]layout.Layout, error) {
	layouts := make([]layout.Layout, len(columns))
	for i, c := range columns {
		var err error
		if layouts[i], err = layout.New(c.Type, options(i)); err != nil {
			return nil, wire.InColumn(c.Name, err)
		}
	}
	return layouts, nil
}

// Agree checks the columns that an input declares against the structure, if there is one.
// It returns them with any time zone that the Native format dropped.
func (c *Config) Agree(columns []typemap.Column) ([]typemap.Column, error) {
	if c.Structure == nil {
		return columns, nil
	}
	agreed := slices.Clone(columns)
	for i, column := range columns {
		j := i
		if j >= len(c.Structure) || c.Structure[j].Name != column.Name {
			j = slices.IndexFunc(c.Structure, func(given typemap.Column) bool { return given.Name == column.Name })
		}
		switch {
		case j < 0:
			return nil, wire.InColumn(column.Name, errors.New("the structure has no such column"))
		case column.Type == nil, column.Type.String() == "DateTime" && c.Structure[j].Type.Kind == typemap.DateTime:
			agreed[i] = c.Structure[j]
		case column.Type.String() != c.Structure[j].Type.String():
			return nil, wire.InColumn(column.Name, fmt.Errorf("the input has %.200s, and the structure %.200s", column.Type, c.Structure[j].Type))
		}
	}
	return agreed, nil
}

// Truncated words an unexpected end of the input.
func Truncated(err error) error {
	if err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one has its own words
		return fmt.Errorf("the input is cut off or corrupt: %w", err)
	}
	return err
}
