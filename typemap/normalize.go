package typemap

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// ClickHouse's own bounds.
const (
	maxFixedString  = 1<<24 - 1
	maxQBitSize     = 8 * maxFixedString
	maxMembers      = 255
	maxDynamicTypes = 254
)

// normalize puts t's arguments in canonical order, and refuses what ClickHouse
// refuses. The types inside t are normalized already.
func (t *Type) normalize() error {
	if err := t.checkNames(); err != nil {
		return err
	}
	need := func(ok bool, what string) error {
		if ok {
			return nil
		}
		return fmt.Errorf("%s needs %s", t.Kind, what)
	}
	one := len(t.Elems) == 1
	switch t.Kind {
	case Decimal:
		return need(within(t.Precision, 1, 76) && within(t.Scale, 0, t.Precision),
			"a precision of 1 to 76 and a scale within it")
	case FixedString:
		return need(within(t.Size, 1, maxFixedString), "a size of 1 to 16777215")
	case DateTime64:
		return need(within(t.Scale, 0, 9), "a precision of 0 to 9")
	case Time, Time64:
		return need(within(t.Scale, 0, 9) && t.Zone == "", "a precision of 0 to 9 and no time zone")
	case Enum8, Enum16:
		return t.sortLabels()
	case Array:
		return need(one, "one type")
	case Nullable:
		return need(one && t.Elems[0].fitsInNullable(), "one scalar, Tuple, JSON or QBit type")
	case LowCardinality:
		return need(one && t.Elems[0].fitsInLowCardinality(), "one integer, float, string, Date or DateTime type")
	case Map:
		return need(len(t.Elems) == 2 && !t.Elems[0].isNullable(), "a key type that is not Nullable and a value type")
	case Nested:
		return need(len(t.Names) > 0, "named fields")
	case Variant:
		return t.sortMembers()
	case Dynamic, JSON:
		t.sortPaths()
		return need(within(t.MaxTypes, 0, maxDynamicTypes) && t.MaxPaths >= 0, "a limit of 0 to 254 types")
	case QBit:
		element := one && (t.Elems[0].Kind.IsFloat() || t.Elems[0].Kind == Int8)
		stride := t.Stride == t.Size || t.Stride > 0 && t.Stride%8 == 0 && t.Size%t.Stride == 0
		return need(element && within(t.Size, 1, maxQBitSize) && stride,
			"Int8 or a float type, a dimension, and any stride to be a multiple of 8 that divides it")
	case SimpleAggregateFunction:
		return need(len(t.Elems) > 0 && t.Version == 0, "a function and a type")
	case AggregateFunction:
		return need(t.Function != "" && t.Version >= 0, "a function")
	}
	return nil
}

func within(n, low, high int) bool { return low <= n && n <= high }

func (t *Type) isNullable() bool {
	k := t.Underlying().Kind
	return k == Nullable || k == LowCardinality && t.HoldsNull()
}

func (t *Type) checkNames() error {
	if t.Names != nil && len(t.Names) != len(t.Elems) {
		return fmt.Errorf("%s needs a name for every field or for none", t.Kind)
	}
	return checkDistinct(t.Names)
}

func checkDistinct(names []string) error {
	sorted := slices.Sorted(slices.Values(names))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return fmt.Errorf("the name %.80q appears twice", sorted[i])
		}
	}
	return nil
}

func (t *Type) sortLabels() error {
	if len(t.Labels) == 0 {
		return errors.New("an Enum needs a label")
	}
	slices.SortFunc(t.Labels, func(a, b Label) int { return cmp.Compare(a.Value, b.Value) })
	names := make([]string, len(t.Labels))
	for i, label := range t.Labels {
		names[i] = label.Name
		if !within(label.Value, math.MinInt16, math.MaxInt16) || t.Kind == Enum8 && outsideEnum8(label) {
			return fmt.Errorf("the value %d does not fit %s", label.Value, t.Kind)
		}
		if i > 0 && label.Value == t.Labels[i-1].Value {
			return fmt.Errorf("the value %d appears twice", label.Value)
		}
	}
	return checkDistinct(names)
}

// sortMembers orders a Variant as its discriminators count: bytewise by name, each name once.
func (t *Type) sortMembers() error {
	members := map[string]*Type{}
	for _, e := range t.Elems {
		switch {
		case e.Kind == Nothing:
		case e.HoldsNull():
			return fmt.Errorf("a Variant cannot hold %s", e)
		default:
			members[e.String()] = e
		}
	}
	if !within(len(members), 1, maxMembers) {
		return fmt.Errorf("a Variant needs 1 to %d types", maxMembers)
	}
	t.Elems = nil
	for _, name := range slices.Sorted(maps.Keys(members)) {
		t.Elems = append(t.Elems, members[name])
	}
	return nil
}

func (t *Type) sortPaths() {
	paths := make([]Column, len(t.Names))
	for i, name := range t.Names {
		paths[i] = Column{name, t.Elems[i]}
	}
	slices.SortFunc(paths, func(a, b Column) int { return strings.Compare(a.Name, b.Name) })
	for i, path := range paths {
		t.Names[i], t.Elems[i] = path.Name, path.Type
	}
	slices.Sort(t.SkipPaths)
	slices.Sort(t.SkipRegexps)
}
