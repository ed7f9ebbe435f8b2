package partition

import (
	"bytes"
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/wire"
)

// groupsOf numbers the distinct rows of keys in the order of their appearance: b, a, b, c gives 0, 1, 0, 2.
// It also returns the first row of each, here 0, 1 and 3.
func groupsOf(a *column.Arena, keys *column.Column) (groups, firstRows []int32) {
	if !slices.ContainsFunc(keys.Children, mayVary) { // as most batches of ordered input are
		return kernel.View[int32](a.Zeros(4 * keys.Len)), []int32{0}
	}
	for _, key := range keys.Children {
		groups = refine(a, groups, a.Index(a.Flatten(key)))
	}
	last := int(kernel.Max(groups))
	for row := 0; len(firstRows) <= last; row++ {
		if int(groups[row]) == len(firstRows) {
			firstRows = append(firstRows, int32(row))
		}
	}
	return groups, firstRows
}

func mayVary(c *column.Column) bool {
	size := c.Len * c.Width
	return c.Shape != column.Fixed || c.Valid != nil || !bytes.Equal(c.Data[c.Width:size], c.Data[:size-c.Width])
}

// refine splits groups, which are nil at first, by one more key, which is a Dictionary of distinct values.
func refine(a *column.Arena, groups []int32, key *column.Column) []int32 {
	if groups == nil && key.Valid == nil {
		return key.Index
	}
	pairs := column.Make[int64](a, key.Len)
	for i, index := range key.Index {
		if key.IsNull(i) {
			index = -1
		}
		pairs[i] = int64(index) << 32
	}
	for i, group := range groups {
		pairs[i] |= int64(group)
	}
	return a.Index(column.NewFixed(kernel.View[byte](pairs), 8)).Index
}

// appendKey appends bytes that tell a row of keys from every other.
func appendKey(dst []byte, keys *column.Column, row int) []byte {
	for _, key := range keys.Children {
		if key.IsNull(row) {
			dst = append(dst, 0)
		} else {
			dst = wire.AppendString(append(dst, 1), key.Value(row))
		}
	}
	return dst
}

// sortByGroup returns the rows of group 0, then those of group 1 and so on, and how many each has.
func sortByGroup(a *column.Arena, groups []int32, n int) (order, counts []int32) {
	counts = make([]int32, n)
	for _, group := range groups {
		counts[group]++
	}
	next := make([]int32, n)
	for group := 1; group < n; group++ {
		next[group] = next[group-1] + counts[group-1]
	}
	order = column.Make[int32](a, len(groups))
	for row, group := range groups {
		order[next[group]] = int32(row)
		next[group]++
	}
	return order, counts
}
