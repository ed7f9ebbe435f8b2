package convert

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/internal/textform"
	"github.com/ch-arrow/charrow/typemap"
)

func (p *encodePlan) scalar(from source, t *typemap.Type) (conversion, error) {
	if t.Kind == typemap.Nothing {
		return onlyNulls(t), nil
	}
	restore, err := p.restore(from, t)
	switch {
	case err != nil:
		return nil, err
	case restore == nil:
		return p.cast(from, t)
	case from.is(t):
		return restore, nil
	}
	var convert conversion
	if own := from.own; own.Kind.IsEnum() && t.Kind.IsInteger() {
		convert = rescale(number.Integer(own.Width(), true), number.Declared(t), exactly, refusedBy(t))
	} else if n := number.Wire(own); n.Dimension != number.None && t.Kind != typemap.String {
		convert, err = p.castNumber(amounts{source: from, Number: n, kind: own.Kind, zone: p.ownZone(own)}, t)
	} else {
		convert, err = p.throughArrow(own, t)
	}
	return restore.then(convert), err
}

// restore returns the conversion to the wire's form of the recorded type, where only that type says what the
// values mean: for a Date that is an integer, say, or a local time as text. Otherwise it returns nil.
func (p *encodePlan) restore(from source, t *typemap.Type) (conversion, error) {
	own := from.own
	if own == nil || !own.Kind.IsScalar() {
		return nil, nil
	}
	if own.Kind.IsEnum() && t.Kind.IsInteger() && isString(from.dt) {
		return parseText(own, textform.Rules{})
	}
	if len(p.origin.Overrides) == 0 {
		return nil, nil
	}
	recorded, err := p.originOf(from).ArrowType()
	if err != nil {
		return nil, err
	}
	stored := number.Arrow(from.dt)
	asBytes := recorded.ID() == arrow.FIXED_SIZE_BINARY && own.Kind != typemap.FixedString
	switch {
	case arrow.IsInteger(recorded.ID()) && !own.Kind.IsInteger() && isWhole(stored):
		if t.Kind.IsInteger() && own.Scale == 0 { // the number is also what ClickHouse casts the value to
			return nil, nil
		}
		return rescale(stored, number.Integer(own.Width(), own.Signed()), exactly, refusedBy(own)), nil
	case asBytes && arrow.TypeEqual(recorded, from.dt):
		return sameBytes(own), nil
	case own.Kind.IsDateTime() && isUTF8(recorded) && isString(from.dt) && number.Wire(t).Dimension != number.None:
		return parseText(own, textform.Rules{Zone: p.origin.Zone})
	}
	return nil, nil
}

func isWhole(n number.Number) bool {
	return n.Dimension == number.Plain && n.Unit.IsInt()
}

// cast converts values whose Arrow type says what they mean.
func (p *encodePlan) cast(from source, t *typemap.Type) (conversion, error) {
	storage := column.Storage(from.dt)
	kind, isExtension := typemap.ExtensionKind(from.dt)
	isIdentifier := isExtension && (kind == typemap.UUID || kind == typemap.IPv6)
	switch {
	case isString(from.dt):
		return parseText(t, p.rules(from, t))
	case isExtension && kind == typemap.Bool:
		convert, err := p.cast(source{dt: arrow.FixedWidthTypes.Boolean}, t)
		return eachFixed(1, zeroOrOne).then(convert), err
	case isExtension && kind == t.Kind:
		return sameBytes(t), nil
	case isExtension && (t.Kind == typemap.String || isAddress(kind) && isAddress(t.Kind)):
		return p.throughText(from, &typemap.Type{Kind: kind}, t)
	case storage.ID() == arrow.FIXED_SIZE_BINARY && (!isExtension || isIdentifier && t.Kind == typemap.FixedString):
		return fixedBytes(from, t)
	case storage.ID() == arrow.STRUCT:
		return p.fromStruct(from, t)
	case t.Kind == typemap.String && !p.strict && !arrow.IsNested(storage.ID()):
		own, err := p.typeOf(from)
		if err != nil {
			return nil, err
		}
		return p.throughText(from, own, t)
	case arrow.IsFloating(storage.ID()):
		return p.fromFloat(from, t)
	}
	return p.fromNumber(from, t)
}

func zeroOrOne(dst, value []byte) error {
	dst[0] = min(value[0], 1)
	return nil
}

func isAddress(k typemap.Kind) bool { return k == typemap.IPv4 || k == typemap.IPv6 }

// sameBytes converts from the bytes that Arrow has for a value of t.
func sameBytes(t *typemap.Type) conversion {
	if t.Kind == typemap.UUID {
		return always(swapUUID)
	}
	return unchanged
}

func parseText(t *typemap.Type, rules textform.Rules) (conversion, error) {
	if t.Kind == typemap.String {
		return unchanged, nil
	}
	_, parse, err := rules.Of(t)
	if t.Kind.IsEnum() {
		return fromText(t, parse).then(checkLabels(t)), err
	}
	return fromText(t, parse), err
}

// throughText casts values to t by way of the text that they have as own.
func (p *encodePlan) throughText(from source, own, t *typemap.Type) (conversion, error) {
	toOwn, err := p.values(from, own)
	if err != nil {
		return nil, err
	}
	format, _, err := textform.Rules{Zone: p.ownZone(own)}.Of(own)
	if err != nil {
		return nil, err
	}
	if own.Kind.IsFloat() {
		format = textform.FormatBareFloat
	}
	parse, err := parseText(t, textform.Rules{})
	return toOwn.then(toText(format)).then(parse), err
}

func fixedBytes(from source, t *typemap.Type) (conversion, error) {
	k, width := t.Kind, column.Storage(from.dt).(*arrow.FixedSizeBinaryType).ByteWidth
	opaque := k == typemap.FixedString || k == typemap.UUID || k == typemap.IPv6 || k.IsInteger() && t.Width() > 8
	switch {
	case opaque && width == t.Width():
		return sameBytes(t), nil
	case k == typemap.String:
		return toText(func(dst, value []byte) []byte { return append(dst, value...) }), nil
	case k == typemap.FixedString:
		return fromText(t, func(dst, value []byte) error {
			return textform.ParseFixedString(dst, bytes.TrimRight(value, "\x00"))
		}), nil
	}
	return nil, noCast(from, t)
}

// fromStruct takes the parts of an interval, and the storage of a wide integer whose extension type a tool dropped.
func (p *encodePlan) fromStruct(from source, t *typemap.Type) (conversion, error) {
	if t.Kind.IsInterval() {
		return p.fromIntervalParts(from, t)
	}
	own := from.own
	if own == nil {
		own = t
	}
	if !own.Kind.IsInteger() || !(typemap.Origin{Type: own}).Fits(from.dt) {
		return nil, noCast(from, t)
	}
	convert, err := p.throughArrow(own, t)
	return onlyField(0).then(convert), err
}
