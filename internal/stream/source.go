package stream

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ch-arrow/charrow/internal/ahead"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Source is an input with the memory of the batch that is being read from it.
type Source struct {
	layout.Reader
	// Owner holds the memory of the batch. Read inside Do.
	Owner column.Owner
	// Interrupt, if it is set, makes a read that another goroutine is waiting in return.
	Interrupt func()

	head     []byte
	ahead    *ahead.Reader // that Input reads, or nil
	inMemory bool
}

// NewSource returns a Source on in, whose frames it unpacks if the options say so. It must be stopped.
func (c *Config) NewSource(in *wire.Input) *Source {
	s := c.NewRawSource(in)
	s.inMemory = in.InMemory() != nil
	switch {
	case c.Frames != 0 && c.Concurrency > 1:
		s.ahead = wire.ReadFramesAhead(in, c.Layout.Limits.FrameSize, c.Ahead())
		in = wire.NewInput(s.ahead)
	case c.Frames != 0:
		in = wire.NewInput(wire.NewFrameReader(in, c.Layout.Limits.FrameSize))
	case c.Concurrency > 1:
		s.ahead = in.Ahead()
	}
	s.Input = in
	_ = in.Fill(1) // a failure comes up again at the first read
	s.head = slices.Clone(in.Window()[:min(len(in.Window()), wire.HeadSize)])
	return s
}

// NewRawSource returns a Source on in, without reading from it.
func (c *Config) NewRawSource(in *wire.Input) *Source {
	return &Source{
		Reader: layout.Reader{Input: in, Budget: layout.Budget{Limits: &c.Layout.Limits}},
		Owner:  c.newOwner(),
	}
}

func (c *Config) newOwner() column.Owner {
	return column.Owner{Memory: c.Allocator(), AnyAlignment: c.Mapping.ZeroCopy}
}

// Stop ends the reading ahead of bytes. It does not wait for a stream, which may be blocked.
func (s *Source) Stop() {
	if s.ahead != nil {
		s.ahead.Stop()
	}
	if s.ahead != nil && s.inMemory { // which may be unmapped next
		s.ahead.Wait()
	}
}

// Do calls read while the Source has an Arena of owner.
func (s *Source) Do(owner *column.Owner, read func() (*column.Column, error)) (*column.Column, error) {
	outer := s.Arena
	defer func() { s.Arena = outer }()
	return column.Try(owner, func(a *column.Arena) (*column.Column, error) {
		s.Arena = a
		return read()
	})
}

// Explain adds what the input seems to be to an error at its start.
func (s *Source) Explain(err error, format string) error {
	what := wire.Diagnose(s.head)
	if what == nil {
		return err
	}
	if format == "Native" { // the cause would only quote bytes of another format, whereas a row may start with anything
		return fmt.Errorf("the input is not %s: it seems to be %w%.0w", format, what, err)
	}
	return fmt.Errorf("the input is not %s: it seems to be %w (%w)", format, what, err)
}

// Header reads the header of a RowBinary format.
func (s *Source) Header(withTypes, binaryTypes bool) (columns []typemap.Column, err error) {
	count, err := s.Count("Columns", s.Limits.Columns)
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return nil, errors.New("the header has no columns")
	}
	for range count {
		name, err := s.Name(s.Limits)
		if err != nil {
			return nil, err
		}
		columns = append(columns, typemap.Column{Name: string(name)})
	}
	for i := 0; i < count && withTypes; i++ {
		columns[i].Type, _, err = s.Type(binaryTypes)
		if err != nil {
			return nil, wire.InColumn(columns[i].Name, err)
		}
	}
	return columns, nil
}

// Truncated words an unexpected end of the input.
func Truncated(err error) error {
	if err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one has its own words
		return fmt.Errorf("the input is cut off or corrupt: %w", err)
	}
	return err
}
