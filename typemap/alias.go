package typemap

import "strings"

// family is what a type's name says before its arguments are read.
type family struct {
	kind      Kind
	precision int // set by Decimal32 to Decimal256, which take only a scale
}

// ClickHouse matches its own names exactly, and a few of them and all aliases in any letter case.
var exactNames, foldedNames = func() (exact, folded map[string]family) {
	exact = map[string]family{"GEOMETRY": {kind: Geometry}}
	folded = map[string]family{
		"DECIMAL32": {Decimal, 9}, "DECIMAL64": {Decimal, 18}, "DECIMAL128": {Decimal, 38}, "DECIMAL256": {Decimal, 76},
	}
	for k, row := range kinds {
		exact[row.name] = family{kind: Kind(k)}
		for alias := range strings.FieldsFuncSeq(row.aliases, func(r rune) bool { return r == ',' }) {
			folded[alias] = family{kind: Kind(k)}
		}
	}
	return exact, folded
}()

// aliasWords are the later words of aliases such as DOUBLE PRECISION.
var aliasWords = []string{"PRECISION", "VARYING", "LARGE", "OBJECT", "CHAR", "CHARACTER"}

func lookupFamily(name string) (family, bool) {
	if f, ok := exactNames[name]; ok {
		return f, true
	}
	f, ok := foldedNames[strings.ToUpper(name)]
	return f, ok
}

// spellingHint names the type that name spells in the wrong letter case, if there is one.
func spellingHint(name string) string {
	for _, k := range kinds {
		if strings.EqualFold(k.name, name) {
			return "; ClickHouse spells it " + k.name
		}
	}
	return ""
}
