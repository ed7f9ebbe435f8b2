package convert

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// printFunc appends value i of a column in the wire's shape as JSON.
type printFunc func(dst []byte, c *column.Column, i int) []byte

// printer writes values as ClickHouse's JSON does, but with exact numbers and floats that stay floats.
type printer struct {
	rules textRules

	// What the values printed so far were like.
	lossy   bool // reading the text as the same type would not restore one
	damaged bool // the text does not even show one
	err     error
}

func newPrinter(zone string) *printer {
	return &printer{rules: textRules{zone: zone, lenient: true}}
}

func (p *printer) of(t *typemap.Type) printFunc {
	switch t = t.Underlying(); t.Kind {
	case typemap.Nothing:
		return func(dst []byte, _ *column.Column, _ int) []byte { return append(dst, "null"...) }
	case typemap.Nullable:
		inner := p.of(t.Elems[0])
		return func(dst []byte, c *column.Column, i int) []byte {
			if c.IsNull(i) {
				return append(dst, "null"...)
			}
			return inner(dst, c, i)
		}
	case typemap.LowCardinality:
		return p.of(t.Elems[0])
	case typemap.String, typemap.FixedString, typemap.AggregateFunction:
		return func(dst []byte, c *column.Column, i int) []byte { return p.quote(dst, c.Value(i)) }
	case typemap.Array, typemap.QBit:
		return printList('[', p.of(t.Elems[0]), ']')
	case typemap.Map:
		return printList('{', p.entry(t), '}')
	case typemap.Tuple:
		return p.tuple(t)
	case typemap.Variant, typemap.Dynamic:
		return p.union(t)
	case typemap.JSON:
		return p.object(t)
	}
	return p.scalar(t)
}

func (p *printer) scalar(t *typemap.Type) printFunc {
	format, parse, err := p.rules.scalarText(t)
	if err != nil {
		return func(dst []byte, _ *column.Column, _ int) []byte {
			p.err = err
			return dst
		}
	}
	restored := make([]byte, t.Width())
	restores := func(text, value []byte) bool { return parse(restored, text) == nil && bytes.Equal(restored, value) }
	var text []byte
	switch k := t.Kind; {
	case k.IsFloat():
		return func(dst []byte, c *column.Column, i int) []byte {
			if f := readFloat(c.Value(i)); !math.IsNaN(f) && !math.IsInf(f, 0) {
				return format(dst, c.Value(i))
			}
			text = format(text[:0], c.Value(i))
			p.lossy = p.lossy || !restores(text, c.Value(i))
			return p.quote(dst, text)
		}
	case isBareInJSON(t):
		return func(dst []byte, c *column.Column, i int) []byte { return format(dst, c.Value(i)) }
	}
	isEnum := t.Labels != nil
	checked := isEnum || wireNumber(t).dimension != 0 // a local time may come twice, and a year have five digits
	return func(dst []byte, c *column.Column, i int) []byte {
		if text = format(text[:0], c.Value(i)); checked && !restores(text, c.Value(i)) {
			p.lossy, p.damaged = true, p.damaged || isEnum
		}
		return p.quote(dst, text)
	}
}

// isBareInJSON reports whether the text of a scalar needs no quotes.
func isBareInJSON(t *typemap.Type) bool {
	k := t.Kind
	return k.IsInteger() || k.IsFloat() || k.IsInterval() || k == typemap.Decimal || k == typemap.Bool
}

var needsNoEscape = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

func (p *printer) quote(dst, s []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		c := s[i]
		if needsNoEscape[c] {
			i++
			continue
		}
		if _, size := utf8.DecodeRune(s[i:]); size > 1 {
			i += size
			continue
		}
		dst = append(dst, s[start:i]...)
		if k := strings.IndexByte("\"\\\n\r\t\b\f", c); k >= 0 {
			dst = append(dst, '\\', `"\nrtbf`[k])
		} else if c < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', '0'+c>>4, "0123456789ABCDEF"[c&15])
		} else {
			dst, p.lossy, p.damaged = utf8.AppendRune(dst, utf8.RuneError), true, true
		}
		i++
		start = i
	}
	return append(append(dst, s[start:]...), '"')
}

// closeWith ends a list whose items each have a comma after them.
func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

func printList(opening byte, item printFunc, closing byte) printFunc {
	return func(dst []byte, c *column.Column, i int) []byte {
		dst = append(dst, opening)
		for j, end := c.Span(i); j < end; j++ {
			dst = append(item(dst, c.Children[0], j), ',')
		}
		return closeWith(dst, closing)
	}
}

func (p *printer) entry(t *typemap.Type) printFunc {
	key, value := p.of(t.Elems[0]), p.of(t.Elems[1])
	return func(dst []byte, c *column.Column, i int) []byte {
		start := len(dst)
		if dst = key(dst, c.Children[0], i); len(dst) == start || dst[start] != '"' {
			p.lossy = p.lossy || string(dst[start:]) == "null" // quoted, it is no longer NULL
			dst = p.quote(dst[:start], bytes.Clone(dst[start:]))
		}
		return value(append(dst, ':'), c.Children[1], i)
	}
}

func (p *printer) tuple(t *typemap.Type) printFunc {
	brackets := "[]"
	keys, fields := make([][]byte, len(t.Elems)), make([]printFunc, len(t.Elems))
	for i, elem := range t.Elems {
		if fields[i] = p.of(elem); t.Names != nil {
			brackets, keys[i] = "{}", append(p.quote(nil, []byte(t.FieldName(i))), ':')
		}
	}
	return func(dst []byte, c *column.Column, i int) []byte {
		dst = append(dst, brackets[0])
		for j, field := range fields {
			dst = append(field(append(dst, keys[j]...), c.Children[j], i), ',')
		}
		return closeWith(dst, brackets[1])
	}
}

func (p *printer) union(t *typemap.Type) printFunc {
	var last *column.Column
	var members []printFunc
	return func(dst []byte, c *column.Column, i int) []byte {
		code := c.Codes[i]
		if code < 0 {
			return append(dst, "null"...)
		}
		if c != last {
			last, members = c, make([]printFunc, len(c.Children))
		}
		if members[code] == nil {
			types := c.Types
			if t.Kind == typemap.Variant {
				types = t.Elems
			}
			members[code] = p.of(types[code])
		}
		p.lossy = true
		return members[code](dst, c.Children[code], int(c.Index[i]))
	}
}

// pathKeys is a path of JSON, ready to print.
type pathKeys struct {
	path  string
	parts []string // each quoted, with its colon
	depth int      // how many objects it lies in, besides the outermost
}

func (p *printer) keysOf(path []byte) pathKeys {
	keys := pathKeys{path: string(path)}
	for part := range bytes.SplitSeq(path, []byte(".")) {
		keys.parts = append(keys.parts, kernel.String(append(p.quote(nil, part), ':')))
	}
	keys.depth = len(keys.parts) - 1
	return keys
}

// after appends what comes between the value of the previous path and that of k.
func (k *pathKeys) after(dst []byte, previous *pathKeys) []byte {
	shared := 0
	if previous != nil {
		for shared < min(k.depth, previous.depth) && k.parts[shared] == previous.parts[shared] {
			shared++
		}
		dst = append(previous.closeTo(dst, shared), ',')
	}
	for _, part := range k.parts[shared:k.depth] {
		dst = append(append(dst, part...), '{')
	}
	return append(dst, k.parts[k.depth]...)
}

func (k *pathKeys) closeTo(dst []byte, depth int) []byte {
	for range k.depth - depth {
		dst = append(dst, '}')
	}
	return dst
}

// object merges the typed and the untyped paths of a row, both sorted, into nested objects.
func (p *printer) object(t *typemap.Type) printFunc {
	typedKeys, typed := make([]pathKeys, len(t.Names)), make([]printFunc, len(t.Names))
	for i, name := range t.Names {
		typedKeys[i], typed[i] = p.keysOf([]byte(name)), p.of(t.Elems[i])
	}
	untyped := p.of(restType(t).Elems[1])

	type untypedKeys struct {
		pathKeys
		typedBefore int
	}
	var last *column.Column
	var known []untypedKeys
	return func(dst []byte, c *column.Column, row int) []byte {
		if p.lossy = true; c.Shape == column.Bytes {
			return append(dst, c.Value(row)...)
		}
		rest := c.Children[len(typed)]
		paths, values := rest.Children[0].Children[0], rest.Children[0].Children[1]
		if paths != last {
			last, known = paths, make([]untypedKeys, paths.Children[0].Len)
		}
		dst = append(dst, '{')
		var previous *pathKeys
		done := 0
		typedUpTo := func(n int) {
			for ; done < n; done++ {
				dst = typed[done](typedKeys[done].after(dst, previous), c.Children[done], row)
				previous = &typedKeys[done]
			}
		}
		for i, end := rest.Span(row); i < end; i++ {
			keys := &known[paths.Index[i]]
			if keys.parts == nil {
				keys.pathKeys = p.keysOf(paths.Value(i))
				keys.typedBefore, _ = slices.BinarySearch(t.Names, keys.path)
			}
			if values.Codes[i] >= 0 {
				typedUpTo(keys.typedBefore)
				dst = untyped(keys.after(dst, previous), values, i)
				previous = &keys.pathKeys
			}
		}
		if typedUpTo(len(typed)); previous != nil {
			dst = previous.closeTo(dst, 0)
		}
		return append(dst, '}')
	}
}
