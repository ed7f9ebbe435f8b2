package typemap

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// maxDepth bounds recursion in the parsers. It is ClickHouse's max_parser_depth.
const maxDepth = 1000

// Parse reads a type in any spelling that ClickHouse accepts.
func Parse(s string) (*Type, error) {
	p := newParser(s)
	t := p.parseType()
	if p.tok.kind != endToken {
		p.failf("expected the end of the type")
	}
	if p.err != nil {
		return nil, fmt.Errorf("type %.80q, %w", s, p.err)
	}
	return t, nil
}

type parser struct {
	lexer
	depth int
}

func newParser(s string) *parser {
	p := &parser{lexer: lexer{src: s}}
	p.next()
	return p
}

func (p *parser) parseType() *Type {
	p.depth++
	if p.depth > maxDepth {
		p.failf("types nest more than %d deep", maxDepth)
	}
	defer func() { p.depth-- }()

	start := p.tok
	if !start.isName() {
		p.failf("expected a type")
	}
	name := p.next().text
	for slices.ContainsFunc(aliasWords, p.tok.is) {
		name += " " + p.next().text
	}
	f, known := lookupFamily(name)
	t := &Type{Kind: f.kind, Precision: f.precision}
	if !known {
		p.tok = start
		p.failf("unknown type %.40q%s", name, spellingHint(name))
	}
	p.parseArguments(t)
	if p.err != nil {
		return t
	}
	if strings.EqualFold(name, "Enum") && slices.ContainsFunc(t.Labels, outsideEnum8) {
		t.Kind = Enum16
	}
	if err := t.normalize(); err != nil {
		p.tok = start
		p.failf("%v", err)
	}
	return t
}

func outsideEnum8(l Label) bool { return l.Value < math.MinInt8 || l.Value > math.MaxInt8 }

func (p *parser) parseArguments(t *Type) {
	switch k := t.Kind; k {
	case Decimal:
		p.parseDecimal(t)
	case FixedString:
		p.integers(&t.Size)
	case DateTime, DateTime64, Time, Time64:
		p.parseTime(t)
	case Enum8, Enum16:
		p.parseLabels(t)
	case Nullable, LowCardinality, Array, Map, Variant:
		p.list(func(int) { t.Elems = append(t.Elems, p.parseType()) })
	case Tuple, Nested:
		p.list(func(int) {
			if p.peek().isName() {
				t.Names = append(t.Names, p.name())
			}
			t.Elems = append(t.Elems, p.parseType())
		})
	case Dynamic:
		t.MaxTypes = defaultMaxTypes
		p.list(func(int) {
			p.expect("max_types")
			p.expect("=")
			t.MaxTypes = p.integer()
		})
	case JSON:
		t.MaxTypes, t.MaxPaths = defaultMaxTypes, defaultMaxPaths
		p.list(func(int) { p.parseJSONArgument(t) })
	case QBit:
		p.parseQBit(t)
	case AggregateFunction, SimpleAggregateFunction:
		p.list(func(int) { p.parseFunctionArgument(t) })
	default:
		if k.IsInteger() || k.IsFloat() || k == String {
			p.integers(new(int), new(int)) // other dialects' display widths, as in VARCHAR(255)
		}
		if k.IsInteger() && t.Signed() && t.Width() <= 8 {
			p.parseSign(t)
		}
	}
}

// parseSign reads the word that may follow another dialect's integer, as in INT UNSIGNED.
func (p *parser) parseSign(t *Type) {
	if p.accept("UNSIGNED") {
		t.Kind = integerKind(t.Width(), false)
	} else {
		p.accept("SIGNED")
	}
}

// integers reads up to len(dst) integers in optional parentheses.
func (p *parser) integers(dst ...*int) {
	p.list(func(i int) {
		if i == len(dst) {
			p.failf("too many arguments")
			return
		}
		*dst[i] = p.integer()
	})
}

func (p *parser) parseDecimal(t *Type) {
	if t.Precision != 0 {
		t.Scale = -1
		p.integers(&t.Scale)
		return
	}
	t.Precision = 10
	p.integers(&t.Precision, &t.Scale)
}

func (p *parser) parseTime(t *Type) {
	if t.Kind == DateTime64 || t.Kind == Time64 {
		t.Scale = 3
	}
	p.list(func(i int) {
		if i == 0 && p.tok.kind != stringToken {
			t.Scale = p.integer()
		} else {
			t.Zone = p.text()
		}
	})
	if t.Scale != 0 && t.Kind == DateTime {
		t.Kind = DateTime64
	} else if t.Scale != 0 && t.Kind == Time {
		t.Kind = Time64
	}
}

func (p *parser) parseLabels(t *Type) {
	value := 0
	p.list(func(int) {
		name := p.text()
		value++
		if p.accept("=") {
			value = p.integer()
		}
		t.Labels = append(t.Labels, Label{name, value})
	})
}

func (p *parser) parseJSONArgument(t *Type) {
	switch {
	case p.peek().is("="):
		limit := &t.MaxTypes
		if p.accept("max_dynamic_paths") {
			limit = &t.MaxPaths
		} else {
			p.expect("max_dynamic_types")
		}
		p.next()
		*limit = p.integer()
	case !p.accept("SKIP"):
		t.Names = append(t.Names, p.path())
		t.Elems = append(t.Elems, p.parseType())
	case p.peek().kind == stringToken:
		p.expect("REGEXP")
		t.SkipRegexps = append(t.SkipRegexps, p.text())
	default:
		t.SkipPaths = append(t.SkipPaths, p.path())
	}
}

func (p *parser) parseQBit(t *Type) {
	p.list(func(i int) {
		switch i {
		case 0:
			t.Elems = []*Type{p.parseType()}
		case 1:
			t.Size = p.integer()
			t.Stride = t.Size
		case 2:
			t.Stride = p.integer()
		default:
			p.failf("too many arguments")
		}
	})
}

func (p *parser) parseFunctionArgument(t *Type) {
	switch {
	case t.Function != "":
		t.Elems = append(t.Elems, p.parseType())
	case p.tok.kind == numberToken:
		t.Version = p.integer()
	default:
		t.Function = p.name()
		p.list(func(int) { t.Params = append(t.Params, p.parameter()) })
	}
}

// parameter refuses what would not read back from a type's name,
// such as tokens that run together without their spacing.
func (p *parser) parameter() string {
	text := p.expression()
	again := lexer{src: asText(text)}
	again.next()
	if text == "" || again.expression() != text || again.err != nil {
		p.failf("expected a literal as the parameter")
	}
	return text
}
