package convert

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// node is a JSON value.
type node struct {
	kind  jx.Type
	key   []byte // within an object
	text  []byte // of a scalar; a string's is unescaped
	items []node
}

// readFunc appends a JSON value as the RowBinary of one type. For nil it appends that type's default.
type readFunc func(dst []byte, n *node) ([]byte, error)

// jsonReader undoes a printer.
type jsonReader struct {
	rules    textRules
	maxDepth int
	members  map[string]*dynamicMember
}

// dynamicMember is a type that values of a Dynamic have.
type dynamicMember struct {
	encoding []byte
	read     readFunc
}

func newJSONReader(rules textRules, maxDepth int) *jsonReader {
	return &jsonReader{rules, maxDepth, map[string]*dynamicMember{}}
}

func (r *jsonReader) member(name []byte) (*dynamicMember, error) {
	if m := r.members[string(name)]; m != nil {
		return m, nil
	}
	t, err := typemap.Parse(string(name))
	if err != nil {
		return nil, err
	}
	m := &dynamicMember{}
	if m.encoding, err = t.AppendBinary(nil); err != nil {
		return nil, err
	}
	if m.read, err = r.of(t); err != nil {
		return nil, err
	}
	if len(r.members) > 4096 { // keep memory flat where types keep changing
		clear(r.members)
	}
	r.members[string(name)] = m
	return m, nil
}

func (r *jsonReader) transcode(dst, text []byte, read readFunc) ([]byte, error) {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(text)
	var root node
	err := root.parse(d, r.maxDepth)
	if err == nil && d.Skip() != io.EOF { //nolint:errorlint // jx wraps the EOF of a value that is cut off
		err = errors.New("more follows the value")
	}
	if err != nil {
		return nil, fmt.Errorf("%.60q is not JSON: %.200s", text, err.Error())
	}
	return read(dst, &root)
}

func (n *node) parse(d *jx.Decoder, depth int) (err error) {
	if depth == 0 {
		return errors.New("it nests deeper than the Depth limit")
	}
	item := func(d *jx.Decoder, key []byte) error {
		n.items = append(n.items, node{key: key})
		return n.items[len(n.items)-1].parse(d, depth-1)
	}
	switch n.kind = d.Next(); n.kind {
	case jx.Object:
		return d.ObjBytes(item)
	case jx.Array:
		return d.Arr(func(d *jx.Decoder) error { return item(d, nil) })
	case jx.String:
		n.text, err = d.StrBytes()
	default:
		n.text, err = d.Raw()
	}
	return err
}

func (n *node) isNull() bool { return n == nil || n.kind == jx.Null }

func mismatch(n *node, t *typemap.Type) error {
	return fmt.Errorf("a JSON %s cannot be read as %.200s", n.kind, t)
}

func (r *jsonReader) of(t *typemap.Type) (readFunc, error) {
	t = t.Underlying()
	if t.Width() > 0 {
		return r.scalar(t), nil
	}
	elems := make([]readFunc, len(t.Elems))
	for i := 0; i < len(elems) && t.Kind != typemap.AggregateFunction; i++ {
		var err error
		if elems[i], err = r.of(t.Elems[i]); err != nil {
			return nil, err
		}
	}
	switch t.Kind {
	case typemap.LowCardinality:
		return elems[0], nil
	case typemap.Nullable:
		return func(dst []byte, n *node) ([]byte, error) {
			if n.isNull() {
				return append(dst, 1), nil
			}
			return elems[0](append(dst, 0), n)
		}, nil
	case typemap.Array, typemap.QBit:
		return readList(t, jx.Array, elems[0]), nil
	case typemap.Map:
		return readList(t, jx.Object, r.entry(t, elems)), nil
	case typemap.Tuple:
		return readTuple(t, elems), nil
	case typemap.Variant:
		return r.variant(t, elems), nil
	case typemap.Dynamic:
		return r.inferred("JSON"), nil
	case typemap.JSON:
		return r.object(t, elems)
	}
	return func(dst []byte, n *node) ([]byte, error) {
		switch {
		case n == nil:
			n = &node{}
		case n.kind == jx.Array || n.kind == jx.Object || n.isNull() != (t.Kind == typemap.Nothing):
			return nil, mismatch(n, t)
		}
		switch t.Kind {
		case typemap.String:
			return wire.AppendString(dst, n.text), nil
		case typemap.AggregateFunction:
			return append(dst, n.text...), nil
		}
		return dst, nil
	}, nil
}

func (r *jsonReader) scalar(t *typemap.Type) readFunc {
	_, parse, unknownZone := r.rules.scalarText(t) // as for the printer, it matters only if there is a value
	width := t.Width()
	return func(dst []byte, n *node) ([]byte, error) {
		dst = slices.Grow(dst, width)[:len(dst)+width]
		value := dst[len(dst)-width:]
		switch {
		case n == nil && t.Labels != nil:
			putSmallInteger(value, int64(t.Labels[0].Value))
		case n == nil:
			clear(value)
		case n.isNull() || n.kind == jx.Array || n.kind == jx.Object:
			return nil, mismatch(n, t)
		case unknownZone != nil:
			return nil, unknownZone
		default:
			return dst, parse.explained(t, value, n.text)
		}
		return dst, nil
	}
}

func readList(t *typemap.Type, kind jx.Type, item readFunc) readFunc {
	return func(dst []byte, n *node) (_ []byte, err error) {
		if n == nil {
			dst = binary.AppendUvarint(dst, uint64(t.Size))
			for i := 0; i < t.Size && err == nil; i++ {
				dst, err = item(dst, nil)
			}
			return dst, err
		}
		if n.kind != kind {
			return nil, mismatch(n, t)
		}
		dst = binary.AppendUvarint(dst, uint64(len(n.items)))
		for i := 0; i < len(n.items) && err == nil; i++ {
			dst, err = item(dst, &n.items[i])
		}
		return dst, err
	}
}

func (r *jsonReader) entry(t *typemap.Type, elems []readFunc) readFunc {
	key := t.Elems[0].Underlying()
	keyIsJSON := key.Kind > typemap.LowCardinality && !key.HoldsNull() && key.Kind != typemap.AggregateFunction
	return func(dst []byte, n *node) (_ []byte, err error) {
		if keyIsJSON {
			dst, err = r.transcode(dst, n.key, elems[0])
		} else {
			dst, err = elems[0](dst, &node{kind: jx.String, text: n.key})
		}
		if err != nil {
			return nil, err
		}
		return elems[1](dst, n)
	}
}

func readTuple(t *typemap.Type, fields []readFunc) readFunc {
	return func(dst []byte, n *node) (_ []byte, err error) {
		if n != nil && (len(n.items) != len(fields) || n.kind != jx.Array && n.kind != jx.Object) {
			return nil, mismatch(n, t)
		}
		for i := 0; i < len(fields) && err == nil; i++ {
			var item *node
			if n != nil {
				at := i
				if name := t.FieldName(i); n.kind == jx.Object && string(n.items[i].key) != name {
					if at = slices.IndexFunc(n.items, func(item node) bool { return string(item.key) == name }); at < 0 {
						return nil, fmt.Errorf("a JSON object lacks the key %s of %.200s", strconv.Quote(name), t)
					}
				}
				item = &n.items[at]
			}
			dst, err = fields[i](dst, item)
		}
		return dst, err
	}
}

// variant prefers the member that a value is inferred as, and then one that prints values of its JSON kind.
func (r *jsonReader) variant(t *typemap.Type, members []readFunc) readFunc {
	codeOf := map[string]int{}
	for code, member := range t.Elems {
		codeOf[member.String()] = code
	}
	return func(dst []byte, n *node) ([]byte, error) {
		if n.isNull() {
			return append(dst, 0xff), nil
		}
		if code, ok := codeOf[r.infer([]*node{n}, "JSON")]; ok {
			return members[code](append(dst, byte(code)), n)
		}
		for _, alike := range []bool{true, false} {
			for code, member := range t.Elems {
				bare := isBareInJSON(member.Underlying()) && (member.Kind == typemap.Bool) == (n.kind == jx.Bool)
				if (bare == (n.kind == jx.Number || n.kind == jx.Bool)) != alike {
					continue
				}
				if out, err := members[code](append(dst, byte(code)), n); err == nil {
					return out, nil
				}
			}
		}
		return nil, mismatch(n, t)
	}
}
