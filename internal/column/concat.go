package column

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Concat joins columns of one type. A dictionary may repeat values afterwards.
func (a *Arena) Concat(parts []*Column) *Column {
	if len(parts) == 1 {
		return parts[0]
	}
	if slices.ContainsFunc(parts, func(c *Column) bool { return c.Shape != parts[0].Shape }) {
		parts = mapped(parts, a.Flatten)
	}
	first := parts[0]
	out := &Column{Shape: first.Shape, Width: first.Width}
	for _, part := range parts {
		out.Len += part.Len
	}
	switch first.Shape {
	case Fixed:
		out.Data = a.Bytes(out.Len * out.Width)[:0]
		for _, part := range parts {
			out.Data = append(out.Data, part.Data...)
		}
	case Bytes:
		out = a.concatBytes(parts, out.Len)
	case List:
		out.Spans = append(Make[int64](a, out.Len+1)[:0], 0)
		for _, part := range parts {
			out.Spans = appendShifted(out.Spans, part.Spans[1:], out.Spans[len(out.Spans)-1])
		}
	case Dictionary:
		out.Index = Make[int32](a, out.Len)[:0]
		if !slices.ContainsFunc(parts, func(c *Column) bool { return c.Children[0] != first.Children[0] }) {
			out.Children = first.Children
		}
		values := 0
		for _, part := range parts {
			if out.Children != nil { // they share one dictionary
				out.Index = append(out.Index, part.Index...)
				continue
			}
			out.Index = appendShifted(out.Index, part.Index, int32(values))
			values += part.Children[0].Len
		}
	case Union:
		return a.concatUnions(parts, out.Len)
	}
	if out.Children == nil {
		out.Children = a.concatChildren(parts)
	}
	if slices.ContainsFunc(parts, func(c *Column) bool { return c.Valid != nil }) {
		out.Valid = a.concatValid(parts, out.Len)
	}
	if out.Shape == Dictionary {
		out.zeroNullIndexes()
	}
	return out
}

func mapped(parts []*Column, f func(*Column) *Column) []*Column {
	out := make([]*Column, len(parts))
	for i, part := range parts {
		out[i] = f(part)
	}
	return out
}

func appendShifted[T int32 | int64](dst, src []T, shift T) []T {
	for _, v := range src {
		dst = append(dst, v+shift)
	}
	return dst
}

func (a *Arena) concatChildren(parts []*Column) (children []*Column) {
	for i := range parts[0].Children {
		children = append(children, a.Concat(mapped(parts, func(c *Column) *Column { return c.Children[i] })))
	}
	return children
}

func (a *Arena) concatValid(parts []*Column, n int) []byte {
	valid, at := a.Zeros((n+7)/8), 0
	for _, part := range parts {
		if part.Valid == nil {
			bitutil.SetBitsTo(valid, int64(at), int64(part.Len), true)
		} else {
			bitutil.CopyBitmap(part.Valid, 0, part.Len, valid, at)
		}
		at += part.Len
	}
	return valid
}

func (a *Arena) concatBytes(parts []*Column, n int) *Column {
	var size int64
	for _, part := range parts {
		if part.Offsets == nil {
			return a.overflowed(n)
		}
		size += int64(part.Offsets[part.Len] - part.Offsets[0])
	}
	if size > math.MaxInt32 {
		return a.overflowed(n)
	}
	data, offsets := a.Bytes(int(size))[:0], append(Make[int32](a, n+1)[:0], 0)
	for _, part := range parts {
		offsets = appendShifted(offsets, part.Offsets[1:], int32(len(data))-part.Offsets[0])
		data = append(data, part.Data[part.Offsets[0]:part.Offsets[part.Len]]...)
	}
	return a.NewBytes(data, offsets)
}

// concatUnions joins the members of a Variant, and lists those of a Dynamic one after another.
func (a *Arena) concatUnions(parts []*Column, n int) *Column {
	dynamic := slices.ContainsFunc(parts, func(c *Column) bool { return c.Types != nil })
	codes := Make[int32](a, n)[:0]
	var all Column
	for _, part := range parts {
		for _, code := range part.Codes {
			if code >= 0 {
				code += int32(len(all.Children))
			}
			codes = append(codes, code)
		}
		if dynamic {
			all.Children, all.Types = append(all.Children, part.Children...), append(all.Types, part.Types...)
		}
	}
	if !dynamic {
		all.Children = a.concatChildren(parts)
	}
	out := a.NewUnion(codes, all.Children)
	out.Types = all.Types
	return out
}

// Regroup returns union c with member i renumbered as targets[i], of n members.
// The target -1 makes its values NULL. Members with the same target are joined,
// and one that none is renumbered as comes from empty.
func (a *Arena) Regroup(c *Column, targets []int, n int, empty func(target int) *Column) *Column {
	groups := make([][]*Column, n)
	shifts, sizes := make([]int32, len(targets)), make([]int32, n)
	for i, target := range targets {
		if target >= 0 {
			groups[target] = append(groups[target], c.Children[i])
			shifts[i] = sizes[target]
			sizes[target] += int32(c.Children[i].Len)
		}
	}
	out := a.MakeUnion(c.Len)
	out.Children = make([]*Column, n)
	for target, group := range groups {
		if group == nil {
			group = append(group, empty(target))
		}
		out.Children[target] = a.Concat(group)
	}
	for i, code := range c.Codes {
		out.Codes[i], out.Index[i] = -1, 0
		if code >= 0 {
			out.Codes[i], out.Index[i] = int32(targets[code]), c.Index[i]+shifts[code]
		}
	}
	return a.Tighten(out)
}
