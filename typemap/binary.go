package typemap

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// Tags that are not simply one kind's. A zone, field names or a stride add 1 to the kind's tag.
const (
	tagDecimal32 = 0x19
	tagInterval  = 0x22
	tagNamed     = 0x2c
)

// Tags of a function's parameters.
const (
	paramNull     = 0x00
	paramUnsigned = 0x01
	paramSigned   = 0x02
	paramFloat    = 0x07
	paramString   = 0x0c
	paramArray    = 0x0d
	paramTuple    = 0x0e
	paramBool     = 0x13
)

// AppendBinary appends t in ClickHouse's binary type encoding.
// It fails only for a function parameter that is not a plain literal.
func (t *Type) AppendBinary(dst []byte) ([]byte, error) {
	e := encoder{out: dst}
	e.putType(t)
	return e.out, e.err
}

type encoder struct {
	out []byte
	err error
}

func (e *encoder) putByte(n int)  { e.out = append(e.out, byte(n)) }
func (e *encoder) putCount(n int) { e.out = binary.AppendUvarint(e.out, uint64(n)) }

func (e *encoder) putString(s string) {
	e.putCount(len(s))
	e.out = append(e.out, s...)
}

func (e *encoder) putType(t *Type) {
	tag := int(kinds[t.Kind].tag)
	switch {
	case t.Kind == Decimal:
		tag += decimalClass(t.Precision)
	case t.Zone != "", t.Kind == Tuple && t.Names != nil, t.Kind == QBit && t.Stride != t.Size:
		tag++
	}
	e.putByte(tag)

	switch t.Kind {
	case Decimal:
		e.putByte(t.Precision)
		e.putByte(t.Scale)
	case FixedString:
		e.putCount(t.Size)
	case DateTime64, Time64:
		e.putByte(t.Scale)
	case Enum8, Enum16:
		e.putCount(len(t.Labels))
		for _, label := range t.Labels {
			e.putString(label.Name)
			e.putByte(label.Value)
			if t.Kind == Enum16 {
				e.putByte(label.Value >> 8)
			}
		}
	case Nullable, LowCardinality, Array, Map:
		for _, elem := range t.Elems {
			e.putType(elem)
		}
	case Tuple, Nested, Variant:
		e.putElems(t)
	case Dynamic:
		e.putByte(t.MaxTypes)
	case JSON:
		e.putByte(0)
		e.putCount(t.MaxPaths)
		e.putByte(t.MaxTypes)
		e.putElems(t)
		for _, list := range [][]string{t.SkipPaths, t.SkipRegexps} {
			e.putCount(len(list))
			for _, s := range list {
				e.putString(s)
			}
		}
	case QBit:
		e.putType(t.Elems[0])
		e.putCount(t.Size)
		if t.Stride != t.Size {
			e.putCount(t.Stride)
		}
	case AggregateFunction, SimpleAggregateFunction:
		if t.Kind == AggregateFunction {
			e.putCount(t.Version)
		}
		e.putString(t.Function)
		e.putParams(t.Params)
		e.putElems(t)
	}
	switch {
	case t.Zone != "":
		e.putString(t.Zone)
	case t.Kind.IsInterval():
		e.putByte(int(kinds[t.Kind].subTag))
	case t.Kind.IsGeo():
		e.putString(t.Kind.String())
	}
}

func (e *encoder) putElems(t *Type) {
	e.putCount(len(t.Elems))
	for i, elem := range t.Elems {
		if t.Names != nil {
			e.putString(t.Names[i])
		}
		e.putType(elem)
	}
}

func (e *encoder) putParams(literals []string) {
	e.putCount(len(literals))
	for _, literal := range literals {
		e.putParam(literal)
	}
}

// keywordParams are the encodings of the literals that are words.
var keywordParams = map[string][]byte{"NULL": {paramNull}, "false": {paramBool, 0}, "true": {paramBool, 1}}

func (e *encoder) putParam(literal string) {
	p := newParser(literal)
	if n, err := strconv.ParseUint(literal, 10, 64); err == nil {
		e.out = binary.AppendUvarint(append(e.out, paramUnsigned), n)
	} else if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		e.out = binary.AppendVarint(append(e.out, paramSigned), n)
	} else if f, err := strconv.ParseFloat(literal, 64); err == nil {
		e.out = binary.LittleEndian.AppendUint64(append(e.out, paramFloat), math.Float64bits(f))
	} else if p.tok.kind == stringToken && p.tok.end == len(literal) {
		e.putByte(paramString)
		e.putString(p.text())
	} else if encoded, ok := keywordParams[literal]; ok {
		e.out = append(e.out, encoded...)
	} else {
		e.putListParam(literal, p)
	}
}

func (e *encoder) putListParam(literal string, p *parser) {
	tag := paramTuple
	if p.accept("[") {
		tag = paramArray
	} else if !p.accept("(") {
		tag = paramNull
	}
	if tag == paramNull || len(literal) >= maxDepth {
		e.err = fmt.Errorf("the parameter %.40s has no binary encoding", literal)
		return
	}
	var items []string
	for more := !p.accept("]"); more; more = p.accept(",") {
		items = append(items, p.expression())
	}
	e.putByte(tag)
	e.putParams(items)
}

// ParseBinary reads a type in ClickHouse's binary type encoding from the start
// of src, and returns it with its length. If src ends first, the error is
// [io.ErrUnexpectedEOF].
func ParseBinary(src []byte) (*Type, int, error) {
	d := decoder{rest: src}
	t := d.readType(1)
	if d.err != nil {
		return nil, 0, d.err
	}
	return t, len(src) - len(d.rest), nil
}

// decoder keeps its first error, and yields zeros after it.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.rest = nil
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail(io.ErrUnexpectedEOF)
		return make([]byte, 8)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) readByte() int      { return int(d.take(1)[0]) }
func (d *decoder) readCount() int     { return int(min(d.readUvarint(), math.MaxInt32)) }
func (d *decoder) readString() string { return string(d.take(d.readCount())) }

func (d *decoder) readUvarint() uint64 {
	value, n := binary.Uvarint(d.rest)
	switch {
	case n == 0:
		d.fail(io.ErrUnexpectedEOF)
	case n < 0:
		d.fail(fmt.Errorf("a number in a binary type has more than 64 bits"))
	default:
		d.take(n)
	}
	return value
}

func (d *decoder) repeat(read func()) {
	for n := d.readCount(); n > 0 && d.err == nil; n-- {
		read()
	}
}

// kindsByTag also holds the tags that add 1 or more to their kind's.
var kindsByTag = func() map[int]Kind {
	byTag := map[int]Kind{
		0x12: DateTime, 0x14: DateTime64, 0x1a: Decimal, 0x1b: Decimal, 0x1c: Decimal, 0x20: Tuple, 0x37: QBit,
	}
	for k := range kinds {
		byTag[int(kinds[k].tag)] = Kind(k)
	}
	return byTag
}()

func (d *decoder) readType(depth int) *Type {
	tag := d.readByte()
	kind, known := kindsByTag[tag]
	t := &Type{Kind: kind}
	switch {
	case !known:
		d.fail(fmt.Errorf("unknown binary type 0x%02x", tag))
	case depth > maxDepth:
		d.fail(fmt.Errorf("types nest more than %d deep", maxDepth))
	case tag == tagInterval:
		unit := d.readByte()
		t.Kind, known = findKind(func(row *kindRow) bool { return row.tag == tagInterval && int(row.subTag) == unit })
		if !known {
			d.fail(fmt.Errorf("unknown Interval unit 0x%02x", unit))
		}
	case tag == tagNamed:
		name := d.readString()
		t.Kind = exactNames[name].kind
		if !t.Kind.IsGeo() {
			d.fail(fmt.Errorf("unknown type %.40q", name))
		}
	default:
		d.readArguments(t, tag != int(kinds[kind].tag), depth+1)
	}
	if d.err == nil {
		if err := t.normalize(); err != nil {
			d.fail(err)
		}
	}
	return t
}

func (d *decoder) readArguments(t *Type, extended bool, depth int) {
	elem := func() { t.Elems = append(t.Elems, d.readType(depth)) }
	field := func() {
		t.Names = append(t.Names, d.readString())
		elem()
	}

	switch t.Kind {
	case Decimal:
		t.Precision, t.Scale = d.readByte(), d.readByte()
	case FixedString:
		t.Size = d.readCount()
	case DateTime, DateTime64, Time64:
		if t.Kind != DateTime {
			t.Scale = d.readByte()
		}
		if extended {
			t.Zone = d.readString()
		}
	case Enum8:
		d.repeat(func() { t.Labels = append(t.Labels, Label{d.readString(), int(int8(d.readByte()))}) })
	case Enum16:
		d.repeat(func() {
			t.Labels = append(t.Labels, Label{d.readString(), int(int16(binary.LittleEndian.Uint16(d.take(2))))})
		})
	case Nullable, LowCardinality, Array:
		elem()
	case Map:
		elem()
		elem()
	case Tuple, Variant, Nested:
		if extended || t.Kind == Nested {
			d.repeat(field)
		} else {
			d.repeat(elem)
		}
	case Dynamic:
		t.MaxTypes = d.readByte()
	case JSON:
		if version := d.readByte(); version != 0 {
			d.fail(fmt.Errorf("unknown version %d of the binary JSON type", version))
		}
		t.MaxPaths, t.MaxTypes = d.readCount(), d.readByte()
		d.repeat(field)
		d.repeat(func() { t.SkipPaths = append(t.SkipPaths, d.readString()) })
		d.repeat(func() { t.SkipRegexps = append(t.SkipRegexps, d.readString()) })
	case QBit:
		elem()
		t.Size = d.readCount()
		t.Stride = t.Size
		if extended {
			t.Stride = d.readCount()
		}
	case AggregateFunction, SimpleAggregateFunction:
		if t.Kind == AggregateFunction {
			t.Version = d.readCount()
		}
		t.Function = d.readString()
		if quoteName(t.Function) != t.Function {
			d.fail(fmt.Errorf("%.40q is not the name of a function", t.Function))
		}
		t.Params = d.readParams(depth)
		d.repeat(elem)
	}
}

func (d *decoder) readParams(depth int) (literals []string) {
	if depth > maxDepth {
		d.fail(fmt.Errorf("parameters nest more than %d deep", maxDepth))
	}
	d.repeat(func() { literals = append(literals, d.readParam(depth)) })
	return literals
}

func (d *decoder) readParam(depth int) string {
	switch tag := d.readByte(); tag {
	case paramNull:
		return "NULL"
	case paramUnsigned:
		return strconv.FormatUint(d.readUvarint(), 10)
	case paramSigned:
		zigzag := d.readUvarint()
		return strconv.FormatInt(int64(zigzag>>1)^-int64(zigzag&1), 10)
	case paramFloat:
		text := strconv.FormatFloat(math.Float64frombits(binary.LittleEndian.Uint64(d.take(8))), 'f', -1, 64)
		if !strings.ContainsAny(text, ".IN") {
			text += "."
		}
		return strings.ToLower(strings.TrimPrefix(text, "+"))
	case paramString:
		return quote(d.readString(), '\'')
	case paramBool:
		return strconv.FormatBool(d.readByte() != 0)
	case paramArray:
		return "[" + strings.Join(d.readParams(depth+1), ", ") + "]"
	case paramTuple:
		return "(" + strings.Join(d.readParams(depth+1), ", ") + ")"
	default:
		d.fail(fmt.Errorf("a function parameter of binary type 0x%02x is not supported; "+
			"select finalizeAggregation or hex of the state", tag))
		return ""
	}
}
