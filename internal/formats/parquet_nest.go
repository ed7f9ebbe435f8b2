package formats

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

var errLevels = errors.New("the file is corrupt: its levels do not match its values")

// place says which entries of a leaf's levels stand for the values of a field above it.
type place struct {
	// An entry starts a value if it repeats no deeper than lists, and is defined at least as far as slot.
	lists, slot byte
	// The value is not NULL if the entry is defined as far as present.
	present byte
}

func (p place) inList() place { return place{p.lists + 1, p.present + 1, p.present + 1} }

// parquetNode is a field of a Parquet file.
type parquetNode struct {
	arrow.Field
	place
	children []*parquetNode
	leaf     *parquetLeaf // the first one at or below it
}

func (n *parquetNode) readArray(rows int) (arrow.Array, error) {
	var a column.Owner
	defer a.Release()
	defer n.releasePages()
	c, err := column.Try(&a, func(a *column.Arena) (*column.Column, error) { return n.read(a, rows) })
	switch {
	case err != nil:
		return nil, err
	case c.Len != rows:
		return nil, errLevels
	}
	return a.Export(n.Field, c)
}

func (n *parquetNode) releasePages() {
	if n.children == nil {
		n.leaf.releaseSpent()
	}
	for _, child := range n.children {
		child.releasePages()
	}
}

func (n *parquetNode) read(a *column.Arena, rows int) (*column.Column, error) {
	if n.children == nil {
		return n.readLeaf(a, rows)
	}
	children := make([]*column.Column, len(n.children))
	for i, child := range n.children {
		var err error
		if children[i], err = child.read(a, rows); err != nil {
			return nil, err
		}
		if children[i].Len != children[0].Len {
			return nil, errLevels
		}
	}
	c := column.NewStruct(children[0].Len, children...)
	if n.Type.ID() != arrow.STRUCT {
		c = column.NewList(n.spans(a), children[0])
		if c.Spans[0] != 0 || int(c.Spans[c.Len]) != children[0].Len {
			return nil, errLevels
		}
	}
	if n.Type.ID() == arrow.MAP && children[0].Children[0].Valid != nil {
		return nil, errors.New("a map has a NULL key")
	}
	if n.Nullable {
		var slots int
		if c.Valid, slots = n.validity(a); slots != c.Len {
			return nil, errLevels
		}
	}
	return c, nil
}

func (n *parquetNode) readLeaf(a *column.Arena, rows int) (*column.Column, error) {
	values, err := n.leaf.read(a, rows, n.Type.ID() == arrow.DICTIONARY)
	if err != nil || n.slot == n.present {
		return values, err
	}
	valid, slots := n.validity(a)
	if values.Shape == column.Null {
		return &column.Column{Len: slots}, nil
	}
	if values = a.Spread(values, valid, slots); values == nil {
		return nil, errLevels
	}
	return values, nil
}

// validity returns the bitmap of n's values in the levels read last, and how many there are.
func (n *parquetNode) validity(a *column.Arena) (valid []byte, slots int) {
	def, rep := n.leaf.def, n.leaf.rep
	if len(rep) == 0 && n.leaf.maxDef == 1 {
		if valid = a.Bytes((len(def) + 7) / 8); kernel.Pack(valid, def, false) == len(def) {
			valid = nil
		}
		return valid, len(def)
	}
	mask := kernel.NullsOfLevels(a.Scratch(len(def)+1), def, rep, n.lists, n.slot, n.present)
	return a.ValidFromMask(mask), len(mask)
}

func (n *parquetNode) spans(a *column.Arena) []int64 {
	found := kernel.SpansOfLevels(column.MakeScratch[int64](a, len(n.leaf.def)+1), n.leaf.def, n.leaf.rep, n.lists, n.slot, n.present)
	return append(column.Make[int64](a, len(found))[:0], found...)
}
