package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// states is AggregateFunction. In both formats the states lie back to back with
// no lengths, so only a function whose state is known here can be read.
type states struct {
	noPrefix
	column.Builder
	skip skipper
}

// A skipper returns the position after the state at p, or -1. It is never given -1.
type skipper func(s *Scanner, p int) int

func (b builder) states(t *typemap.Type) (Layout, error) {
	skip := b.stateOf(t.Function, t.Elems)
	if skip == nil || t.Version != 0 {
		return nil, fmt.Errorf("the size of a state of %s is not known, and the format does not give it; "+
			"select finalizeAggregation(column) for its value, or CAST(column AS String) for its bytes", t)
	}
	return &states{skip: skip}, nil
}

// Carrier returns t with String in place of each state whose size is not known, or t itself if it has none.
// A server casts between the two.
func Carrier(t *typemap.Type) *typemap.Type {
	if t.Kind == typemap.AggregateFunction {
		if _, err := New(t, Unlimited); err != nil {
			return &typemap.Type{Kind: typemap.String}
		}
		return t
	}
	carrier := *t
	carrier.Elems = make([]*typemap.Type, len(t.Elems))
	for i, elem := range t.Elems {
		carrier.Elems[i] = Carrier(elem)
	}
	if slices.Equal(carrier.Elems, t.Elems) {
		return t
	}
	return &carrier
}

func (b builder) stateOf(function string, args []*typemap.Type) skipper {
	plain := make([]*typemap.Type, len(args))
	for i, arg := range args {
		plain[i] = arg.NotNull().Underlying()
		if plain[i].Kind == typemap.LowCardinality {
			plain[i] = plain[i].Elems[0].Underlying()
		}
	}
	function, conditional := strings.CutSuffix(function, "If")
	function, orNull := strings.CutSuffix(function, "OrNull")
	values := len(args)
	if conditional {
		values--
	}
	if values < 0 {
		return nil
	}
	isNullable := func(t *typemap.Type) bool { return t.NotNull() != t }
	anyNullable := slices.ContainsFunc(args, isNullable)
	skip := b.plainState(function, plain[:values])

	// Whether NULLs put a flag before the state differs by function, as observed on the engine.
	var flag bool
	takesOrNull := slices.Contains([]string{"sum", "avg", "min", "max", "any", "anyLast"}, function)
	switch {
	case skip == nil, orNull && anyNullable && (conditional || !takesOrNull):
		return nil
	case orNull:
		return sequence(skip, skipBytes(1))
	case function == "groupArray" || function == "groupUniqArray":
	case !conditional:
		flag = anyNullable && function != "count"
	case function == "count" || function == "uniq" || function == "uniqExact":
		flag = anyNullable
	default:
		flag = slices.ContainsFunc(args[:values], isNullable) && plain[0].Kind.IsScalar()
	}
	if flag {
		return flagged(skip)
	}
	return skip
}

func (b builder) plainState(function string, args []*typemap.Type) skipper {
	switch {
	case function == "count":
		return skipCount
	case len(args) == 0 || slices.ContainsFunc(args, (*typemap.Type).HoldsNull):
		return nil
	case function == "uniq":
		return sequence(skipBytes(1), skipItems(4))
	case function == "uniqExact":
		if len(args) == 1 && isPlainNumber(args[0]) {
			return skipItems(args[0].Width())
		}
		return skipItems(16)
	case function == "argMin" || function == "argMax":
		if len(args) != 2 {
			return nil
		}
		return sequence(b.optionalValue(args[0]), b.optionalValue(args[1]))
	case len(args) != 1:
		return nil
	}

	arg := args[0]
	summable := arg.Kind.IsInteger() || arg.Kind.IsFloat() || arg.Kind == typemap.Bool || arg.Kind == typemap.Decimal
	sum := max(8, arg.Width())
	if arg.Kind == typemap.Decimal {
		sum = max(16, sum)
	}
	switch function {
	case "min", "max", "any", "anyLast":
		return b.optionalValue(arg)
	case "sum":
		return onlyIf(summable, skipBytes(sum))
	case "avg":
		return onlyIf(summable, sequence(skipBytes(sum), skipCount))
	case "sumWithOverflow", "groupBitOr", "groupBitAnd", "groupBitXor":
		return onlyIf(summable, skipBytes(arg.Width()))
	case "groupArray", "groupUniqArray":
		return onlyIf(summable && arg.Kind != typemap.Decimal, skipItems(arg.Width()))
	}
	return nil
}

// isPlainNumber reports whether uniqExact keeps values of t rather than their hashes.
func isPlainNumber(t *typemap.Type) bool {
	k := t.Kind
	others := []typemap.Kind{typemap.Bool, typemap.DateTime, typemap.UUID, typemap.IPv4}
	return k.IsInteger() || k.IsFloat() || k.IsDate() || k.IsEnum() || slices.Contains(others, k)
}

func onlyIf(ok bool, skip skipper) skipper {
	if !ok {
		return nil
	}
	return skip
}

func (b builder) optionalValue(t *typemap.Type) skipper {
	if t.Kind == typemap.String {
		return skipTerminated
	}
	if t.Width() > 0 {
		return flagged(skipBytes(t.Width()))
	}
	l, err := b.build(t)
	if err != nil {
		return nil
	}
	return flagged(func(s *Scanner, p int) int {
		defer l.Flush(s.Arena)
		defer l.Truncate(0)
		return l.Scan(s, p, 1)
	})
}

func sequence(first, second skipper) skipper {
	return onlyIf(first != nil && second != nil, func(s *Scanner, p int) int {
		p = first(s, p)
		if p < 0 {
			return -1
		}
		return second(s, p)
	})
}

// flagged is a byte, followed by a state unless it is zero.
func flagged(skip skipper) skipper {
	return func(s *Scanner, p int) int {
		if next := s.skip(p, 1, 1); next < 0 || s.Src[p] == 0 {
			return next
		}
		return skip(s, p+1)
	}
}

func skipBytes(n int) skipper { return func(s *Scanner, p int) int { return s.skip(p, 1, n) } }

func skipCount(s *Scanner, p int) int {
	_, next := s.uvarint(p)
	return next
}

func skipItems(width int) skipper {
	return func(s *Scanner, p int) int {
		count, next := s.count(p)
		return s.skip(next, count, width)
	}
}

// skipTerminated passes a 4-byte size, which is negative for no value, and that many bytes.
func skipTerminated(s *Scanner, p int) int {
	if s.skip(p, 1, 4) < 0 {
		return -1
	}
	return s.skip(p+4, max(0, int(int32(binary.LittleEndian.Uint32(s.Src[p:])))), 1)
}

func (l *states) Read(r *Reader, n int) (*column.Column, error) {
	s := Scanner{Budget: r.Budget}
	for done := 0; done < n; {
		s.Src = r.Window()
		switch end := l.Scan(&s, 0, 1); {
		case end >= 0:
			r.Skip(end)
			done++
		case !errors.Is(s.Err, io.ErrUnexpectedEOF):
			return nil, s.Err
		default:
			if err := r.More(); err != nil {
				return nil, err
			}
		}
	}
	return l.Flush(r.Arena), nil
}

func (l *states) Write(w *Writer, c *column.Column) { w.Bytes(c.Data[c.Offsets[0]:c.Offsets[c.Len]]) }

func (l *states) Scan(s *Scanner, p, n int) int {
	for range n {
		end := l.skip(s, p)
		if end < 0 {
			return -1
		}
		if _, err := wire.Check(uint64(end-p), "StringSize", s.Limits.StringSize); err != nil {
			return s.fail(p, err)
		}
		l.Add(s.Arena, s.Src[p:end])
		p = end
	}
	return p
}

func (l *states) pad(s *Scanner) { l.Add(s.Arena, nil) }

func (l *states) Append(_ *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	for i := lo; i < hi; i++ {
		dst = append(dst, c.Value(i)...)
	}
	return dst
}
