package convert

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

// A flat union is a Union column whose members are not unions and hold no
// NULLs: a NULL has the code -1. It is the shape of a Variant, and this file
// goes between it and Arrow's unions and member structs.

// unionMembers returns the members of a union, those of unions inside it included, but for those of the null type.
func unionMembers(dt arrow.DataType) (members []arrow.Field) {
	for _, field := range column.Storage(dt).(arrow.NestedType).Fields() {
		switch id := column.Storage(field.Type).ID(); {
		case arrow.IsUnion(id):
			members = append(members, unionMembers(field.Type)...)
		case id != arrow.NULL:
			members = append(members, field)
		}
	}
	return members
}

// flattenUnion returns an imported union as a flat one.
func flattenUnion(a *column.Arena, c *column.Column) *column.Column {
	out := a.MakeUnion(c.Len)
	members, firsts := slices.Clone(c.Children), make([]int32, len(c.Children))
	for code, member := range members {
		firsts[code] = int32(len(out.Children))
		switch member.Shape {
		case column.Union:
			members[code] = flattenUnion(a, member)
			out.Children = append(out.Children, members[code].Children...)
		case column.Null:
		default:
			out.Children = append(out.Children, member)
		}
	}
	for i, code := range c.Codes {
		switch index := c.Index[i]; {
		case code < 0 || members[code].IsNull(int(index)):
			out.Codes[i], out.Index[i] = -1, 0
		case members[code].Shape == column.Union:
			out.Codes[i], out.Index[i] = firsts[code]+members[code].Codes[index], members[code].Index[index]
		default:
			out.Codes[i], out.Index[i] = firsts[code], index
		}
	}
	return a.Tighten(out)
}

// nestUnion splits a flat union into groups of the given size.
func nestUnion(size int) conversion {
	return always(func(a *column.Arena, c *column.Column) *column.Column {
		outer := column.Make[int32](a, c.Len)
		inner := make([]column.Buffer[int32], (len(c.Children)+size-1)/size)
		for i, code := range c.Codes {
			outer[i] = -1
			if code >= 0 {
				outer[i] = code / int32(size)
				inner[outer[i]].Add(a, code%int32(size))
			}
		}
		var groups []*column.Column
		for members := range slices.Chunk(c.Children, size) {
			groups = append(groups, a.NewUnion(inner[len(groups)].Items, members))
		}
		return a.NewUnion(outer, groups)
	})
}

func fieldNames(fields []arrow.Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

// nameMembers returns a Dictionary of the name of each value's member, and where the values are not NULL.
func nameMembers(a *column.Arena, c *column.Column, names []string) (named *column.Column, valid []byte) {
	distinct := a.Index(a.Strings(names))
	valid = a.ValidWhere(c.Len, func(i int) bool { return c.Codes[i] >= 0 })
	return column.NewDictionary(a.Lookup(distinct.Index, c.Codes), distinct.Children[0]).WithValid(valid), valid
}

// toMemberStruct turns a flat union into a [typemap.MemberStruct].
func toMemberStruct(names []string) conversion {
	return always(func(a *column.Arena, c *column.Column) *column.Column {
		named, valid := nameMembers(a, c, names)
		out := column.NewStruct(c.Len, named).WithValid(valid)
		rows := column.MakeScratch[int32](a, c.Len)
		for code, member := range c.Children {
			for i, of := range c.Codes {
				rows[i] = -1
				if int(of) == code {
					rows[i] = c.Index[i]
				}
			}
			out.Children = append(out.Children, a.Take(member, rows))
		}
		return out
	})
}

// fromMemberStruct undoes toMemberStruct.
func fromMemberStruct(names []string) conversion {
	codeOf := eachFixed(4, func(dst, name []byte) error {
		code := slices.Index(names, kernel.String(name))
		if code < 0 {
			return fmt.Errorf("the type %.80q has no field", name)
		}
		number.PutSmall(dst, int64(code))
		return nil
	})
	codesOf := always((*column.Arena).Index).then(children(codeOf))
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		named, err := codesOf(a, c.Children[0], at.inside(c, 0))
		if err != nil {
			return nil, err
		}
		codes := a.Lookup(kernel.View[int32](named.Children[0].Data), named.Index)
		for i, code := range codes {
			if c.IsNull(i) || named.IsNull(i) || c.Children[1+code].IsNull(i) {
				codes[i] = -1
			}
		}
		sparse := &column.Column{Shape: column.Union, Len: c.Len, Codes: codes, Index: a.Sequence(0, c.Len)}
		return a.Tighten(sparse.WithChildren(c.Children[1:]...)), nil
	}
}

// memberType returns the type that a member is named for, or nil.
func memberType(field arrow.Field) *typemap.Type {
	t, err := typemap.Parse(field.Name)
	if err != nil || t.Text() != field.Name || t.HoldsNull() {
		return nil
	}
	return t
}

// asFlatUnion returns the members that a column of type dt has as a flat union, and the conversion to one.
// A column that is neither a union nor a member struct is its one member.
func asFlatUnion(dt arrow.DataType) ([]arrow.Field, conversion) {
	if arrow.IsUnion(column.Storage(dt).ID()) {
		return unionMembers(dt), always(flattenUnion)
	}
	group, ok := dt.(*arrow.StructType)
	if ok && group.NumFields() > 1 && group.Field(0).Name == "type" && isString(group.Field(0).Type) {
		members := group.Fields()[1:]
		if !slices.ContainsFunc(members, func(f arrow.Field) bool { return memberType(f) == nil }) {
			return members, fromMemberStruct(fieldNames(members))
		}
	}
	return []arrow.Field{{Type: dt}}, always(func(a *column.Arena, c *column.Column) *column.Column {
		codes := kernel.View[int32](a.Zeros(4 * c.Len))
		return flattenUnion(a, a.NewUnion(codes, []*column.Column{c}))
	})
}

// variant converts a flat union of the given types into a union or a member struct.
func (p *decodePlan) variant(types []*typemap.Type, dt arrow.DataType) (conversion, error) {
	members, _ := asFlatUnion(dt)
	conversions, err := p.fields(types, members)
	convert := children(conversions...)
	if dt.ID() == arrow.STRUCT {
		return convert.then(toMemberStruct(fieldNames(members))), err
	}
	if group, nested := dt.(arrow.UnionType).Fields()[0].Type.(arrow.UnionType); nested {
		return convert.then(nestUnion(group.NumFields())), err
	}
	return convert, err
}

// member is a member of a union, or a column that stands for a union with one.
type member struct {
	source
	// named is the type that it is named for, or nil.
	named *typemap.Type
}

// membersOf is asFlatUnion for a source.
func membersOf(from source) ([]member, conversion) {
	fields, flat := asFlatUnion(from.dt)
	if len(fields) == 1 && fields[0].Type == from.dt {
		return []member{{source: from}}, flat
	}
	members := make([]member, len(fields))
	for i, field := range fields {
		named := memberType(field)
		members[i] = member{newSource(field.Type, named), named}
	}
	return members, flat
}

// memberTypeOf returns the type that a member has when nothing else is asked for.
func (p *encodePlan) memberTypeOf(m member) (*typemap.Type, error) {
	if m.named != nil {
		return m.named, nil
	}
	return p.typeOf(m.source)
}

// variant converts the members of any column into those of a Variant.
func (p *encodePlan) variant(from source, t *typemap.Type) (conversion, error) {
	members, flat := membersOf(from)
	targets, conversions := make([]int, len(members)), make([]conversion, len(members))
	for i, member := range members {
		target, err := p.chooseMember(member, t)
		if err != nil {
			return nil, err
		}
		convert, err := p.encode(member.source, t.Elems[target])
		if err != nil {
			return nil, err
		}
		targets[i], conversions[i] = target, convert
	}
	empty, err := emptyColumns(t.Elems, p.Layout)
	return flat.then(children(conversions...)).then(always(func(a *column.Arena, c *column.Column) *column.Column {
		return a.Regroup(c, targets, len(t.Elems), func(target int) *column.Column { return empty(a, target) })
	})), err
}

// chooseMember returns the member of t that has the type of m, or else the only one of a like type.
func (p *encodePlan) chooseMember(m member, t *typemap.Type) (int, error) {
	own, err := p.memberTypeOf(m)
	if err != nil {
		return 0, err
	}
	name := own.String()
	if i := slices.IndexFunc(t.Elems, func(member *typemap.Type) bool { return member.String() == name }); i >= 0 {
		return i, nil
	}
	trial := *p
	trial.strict = true
	var castable []int
	for i, member := range t.Elems {
		if _, err := trial.encode(m.source, member); err == nil {
			castable = append(castable, i)
		}
	}
	if len(castable) != 1 {
		return 0, fmt.Errorf("the Arrow type %s fits %d members of %s, not one; cast it to one of them first",
			m.dt, len(castable), t)
	}
	return castable[0], nil
}
