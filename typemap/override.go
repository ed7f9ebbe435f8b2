package typemap

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Override asks for an Arrow form other than the default.
//
// Name is a column, or else a type family: a [Kind], or Enum, Interval or
// Decimal32 to Decimal256. "type:Date" means the family even if a column has
// that name. The form applies to each part of a column that has such a form.
// A column's override beats a family's, and a later one beats an earlier one.
//
// The forms are bytes, text, text-if-valid, integer, decimal(P), narrow,
// s, ms, us, ns, plain, list32, struct, and Variant(...); docs/types.md says
// which type has which.
type Override struct {
	Name string `json:"name,omitempty"`
	Form string `json:"form"`
}

const familyPrefix = "type:"

// ParseOverride reads an override spelled NAME=FORM.
func ParseOverride(s string) (Override, error) {
	// Both a name and a Variant's Enum members may hold "=".
	var firstErr error
	for i := range len(s) {
		if i == 0 || s[i] != '=' {
			continue
		}
		o := Override{strings.TrimSpace(s[:i]), strings.TrimSpace(s[i+1:])}
		_, err := parseForm(o.Form)
		if err == nil {
			return o, nil
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	if firstErr == nil {
		firstErr = fmt.Errorf("%q is not NAME=FORM, such as payload=bytes", s)
	}
	return Override{}, firstErr
}

func (o Override) String() string { return o.Name + "=" + o.Form }

type form struct {
	name      string
	precision int   // decimal
	variant   *Type // variant
}

var timeUnits = map[string]arrow.TimeUnit{"s": arrow.Second, "ms": arrow.Millisecond, "us": arrow.Microsecond, "ns": arrow.Nanosecond}

var simpleForms = []string{"bytes", "text", "text-if-valid", "integer", "narrow", "s", "ms", "us", "ns", "plain", "list32", "struct"}

func parseForm(s string) (form, error) {
	name, args, _ := strings.Cut(strings.ToLower(s), "(")
	switch name = strings.TrimSpace(name); {
	case name == "variant":
		t, err := Parse(Variant.String() + strings.TrimSpace(s)[len(name):])
		return form{name: name, variant: t}, err
	case name == "decimal":
		precision, err := strconv.Atoi(strings.Trim(args, " )"))
		if err != nil || !within(precision, 1, 76) {
			return form{}, fmt.Errorf("form %q needs one precision of 1 to 76, as in decimal(38)", s)
		}
		return form{name: name, precision: precision}, nil
	case args == "" && slices.Contains(simpleForms, name):
		return form{name: name}, nil
	}
	return form{}, fmt.Errorf("unknown form %q; the forms are %s, decimal(P) and Variant(...)", s, strings.Join(simpleForms, ", "))
}

// fits reports whether t has the form f.
func (f form) fits(t *Type) bool {
	k := t.Kind
	wide := k.IsInteger() && t.Width() > 8
	identifier := k == UUID || k == IPv4 || k == IPv6
	enum := k == Enum8 || k == Enum16
	switch f.name {
	case "bytes":
		return k == String || k == FixedString || enum || wide || k == UUID || k == IPv6 || k == Decimal
	case "text":
		return k == String || k == FixedString || enum || wide || identifier || k == Decimal || k == JSON || Date <= k && k <= Time64
	case "text-if-valid":
		return k == String
	case "integer":
		return Date <= k && k <= Enum16 || k == IPv4
	case "decimal":
		return wide || k == Decimal && t.Scale <= f.precision
	case "narrow":
		return k == Decimal
	case "plain":
		return k == LowCardinality || enum
	case "list32":
		return k == Array || k == Nested || k == Map && t.Elems[0].HoldsNull() || k.IsGeo() && k != Point && k != Geometry
	case "struct":
		return k == JSON || k == Variant || k == Geometry
	case "variant":
		return k == Dynamic
	}
	return DateTime <= k && k <= IntervalWeek
}

func families(t *Type) []string {
	switch k := t.Kind; {
	case k == Decimal:
		return []string{"Decimal", "Decimal" + strconv.Itoa(8*t.Width())}
	case k == Enum8 || k == Enum16:
		return []string{k.String(), "Enum"}
	case k.IsInterval():
		return []string{k.String(), "Interval"}
	default:
		return []string{k.String()}
	}
}

// familyHas reports whether name is a type family, and whether any of its types has the form f.
func familyHas(name string, f form) (known, has bool) {
	samples := []*Type{}
	for k := range kinds {
		samples = append(samples, of(Kind(k), of(Nothing)))
	}
	for _, precision := range decimalDigits {
		samples = append(samples, &Type{Kind: Decimal, Precision: precision})
	}
	for _, t := range samples {
		if slices.Contains(families(t), name) {
			known, has = true, has || f.fits(t)
		}
	}
	return known, has
}

// rule is an override at work on one column.
type rule struct {
	family string // empty for all types
	form   form
	text   string
	used   bool
}

// rules lists the overrides of one column, weakest first.
type rules []rule

func (rs rules) formOf(t *Type) form {
	for i := range slices.Backward(rs) {
		if r := &rs[i]; r.form.fits(t) && (r.family == "" || slices.Contains(families(t), r.family)) {
			r.used = true
			return r.form
		}
	}
	return form{}
}

// sortOverrides separates the overrides of families from those of columns.
func sortOverrides(overrides []Override, columns []Column) (byFamily rules, byColumn map[string]rules, err error) {
	byColumn = map[string]rules{}
	for _, o := range overrides {
		f, err := parseForm(o.Form)
		if err != nil {
			return nil, nil, err
		}
		if slices.ContainsFunc(columns, func(c Column) bool { return c.Name == o.Name }) {
			byColumn[o.Name] = append(byColumn[o.Name], rule{form: f, text: o.Form})
			continue
		}
		family := strings.TrimPrefix(o.Name, familyPrefix)
		switch known, has := familyHas(family, f); {
		case !known:
			return nil, nil, fmt.Errorf("override %q: no column or type family has that name%s", o, spellingHint(family))
		case !has:
			return nil, nil, fmt.Errorf("override %q: %s has no such form", o, family)
		}
		byFamily = append(byFamily, rule{family: family, form: f, text: o.Form})
	}
	return byFamily, byColumn, nil
}
