package typemap

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	defaultMaxTypes = 32
	defaultMaxPaths = 1024
)

// String returns the canonical name of t, as ClickHouse prints it.
func (t *Type) String() string {
	args := t.arguments()
	if len(args) == 0 && t.Kind != Tuple {
		return t.Kind.String()
	}
	return t.Kind.String() + "(" + strings.Join(args, ", ") + ")"
}

// Text is String with any bytes that are not UTF-8 escaped, as Arrow's names and metadata need.
func (t *Type) Text() string { return asText(t.String()) }

func (t *Type) arguments() []string {
	var args []string
	add := func(format string, values ...any) { args = append(args, fmt.Sprintf(format, values...)) }

	switch t.Kind {
	case Decimal:
		add("%d, %d", t.Precision, t.Scale)
	case FixedString:
		add("%d", t.Size)
	case DateTime64, Time64:
		add("%d", t.Scale)
	case Dynamic:
		if t.MaxTypes != defaultMaxTypes {
			add("max_types=%d", t.MaxTypes)
		}
	case JSON:
		if t.MaxTypes != defaultMaxTypes {
			add("max_dynamic_types=%d", t.MaxTypes)
		}
		if t.MaxPaths != defaultMaxPaths {
			add("max_dynamic_paths=%d", t.MaxPaths)
		}
	case AggregateFunction, SimpleAggregateFunction:
		if t.Version != 0 {
			add("%d", t.Version)
		}
		if len(t.Params) == 0 {
			add("%s", t.Function)
		} else {
			add("%s(%s)", t.Function, strings.Join(t.Params, ", "))
		}
	}
	if t.Zone != "" {
		args = append(args, quote(t.Zone, '\''))
	}
	for _, label := range t.Labels {
		args = append(args, quote(label.Name, '\'')+" = "+strconv.Itoa(label.Value))
	}
	for i, e := range t.Elems {
		switch {
		case t.Names == nil:
			args = append(args, e.String())
		case t.Kind == JSON && strings.EqualFold(t.Names[i], "skip"):
			add("`%s` %s", t.Names[i], e)
		default:
			args = append(args, Column{t.Names[i], e}.String())
		}
	}
	for _, path := range t.SkipPaths {
		add("SKIP %s", quoteName(path))
	}
	for _, pattern := range t.SkipRegexps {
		add("SKIP REGEXP %s", quote(pattern, '\''))
	}
	if t.Kind == QBit {
		add("%d", t.Size)
		if t.Stride != t.Size {
			add("%d", t.Stride)
		}
	}
	return args
}

// String returns c as a column list spells it.
func (c Column) String() string { return quoteName(c.Name) + " " + c.Type.String() }

var reservedNames = []string{"all", "distinct", "from", "null", "select", "table", "values"}

// quoteName returns name as an SQL identifier, in backquotes if it needs them.
func quoteName(name string) string {
	plain := name != "" && !isDigit(name[0]) && !slices.Contains(reservedNames, strings.ToLower(name))
	for _, c := range []byte(name) {
		plain = plain && isWordByte(c) && c != '$' && c < utf8.RuneSelf
	}
	if plain {
		return name
	}
	return quote(name, '`')
}

func quote(s string, mark byte) string {
	out := []byte{mark}
	for _, c := range []byte(s) {
		if i := strings.IndexByte("\\\n\t\r\x00\b\f", c); i >= 0 {
			out = append(out, '\\', `\ntr0bf`[i])
		} else if c == mark {
			out = append(out, '\\', c)
		} else {
			out = append(out, c)
		}
	}
	return string(append(out, mark))
}

// asText escapes the bytes of s that are not UTF-8, in a way that Parse undoes.
func asText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var out []byte
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			out = fmt.Appendf(out, `\x%02X`, s[0])
		} else {
			out = append(out, s[:size]...)
		}
		s = s[size:]
	}
	return string(out)
}
