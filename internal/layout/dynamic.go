package layout

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// dynamic is a Union column with Types, among which one type may repeat.
//
// In RowBinary each value has its binary type in front. In Native the prefix
// lists the block's types, and the data is a Variant of those and of
// SharedVariant, a string for each other value that holds its RowBinary.
// The FLATTENED version lists every type, and has indexes instead.
type dynamic struct {
	typedValues
	maxTypes int

	// The block that is being read or written.
	listed    variant
	types     []*typemap.Type // nil for SharedVariant
	flattened bool
	planned   *column.Column
}

const (
	dynamicV1        = 1
	dynamicFlattened = 3
	dynamicV3        = 4
	sharedVariant    = "SharedVariant"
)

func (b builder) dynamic(maxTypes int) *dynamic {
	b.Views, b.Temporary = false, nil
	return &dynamic{typedValues: typedValues{builder: b}, maxTypes: maxTypes}
}

type listedType struct {
	name   string
	typ    *typemap.Type
	layout Layout
	source int // the child that a writer takes it from
}

func (d *dynamic) ReadPrefix(r *Reader) error {
	version, err := r.Uint64()
	if err != nil {
		return err
	}
	if version < dynamicV1 || version > dynamicV3 {
		return fmt.Errorf("unknown Dynamic version %d", version)
	}
	if version == dynamicV1 {
		if _, err := r.Uvarint(); err != nil {
			return err
		}
	}
	count, err := r.Count("Columns", r.Limits.Columns)
	if err != nil {
		return err
	}
	d.flattened = version == dynamicFlattened
	if !d.flattened && count >= nullDiscriminator {
		return fmt.Errorf("a Dynamic column lists %d types", count)
	}
	var list []listedType
	for range count {
		t, name, err := r.Type(d.BinaryTypes || version == dynamicV3)
		if err != nil {
			return err
		}
		l, err := d.member(t)
		if err != nil {
			return err
		}
		list = append(list, listedType{name: name, typ: t, layout: l})
	}
	if d.flattened {
		d.setListed(list)
		return d.listed.readMemberPrefixes(r)
	}
	d.setListed(withShared(list))
	return d.listed.ReadPrefix(r)
}

func withShared(list []listedType) []listedType {
	list = append(list, listedType{name: sharedVariant, layout: &stringLayout{}})
	slices.SortFunc(list, func(a, b listedType) int { return strings.Compare(a.name, b.name) })
	return list
}

func (d *dynamic) setListed(list []listedType) {
	d.types, d.listed.members = make([]*typemap.Type, len(list)), make([]Layout, len(list))
	for i, t := range list {
		d.types[i], d.listed.members[i] = t.typ, t.layout
	}
}

func (d *dynamic) Read(r *Reader, n int) (*column.Column, error) {
	c, _, err := d.read(r, n, false)
	return c, err
}

// read leaves out the NULLs if sparse is set, and then returns the rows of the rest.
func (d *dynamic) read(r *Reader, n int, sparse bool) (c *column.Column, rows []int32, err error) {
	var codes []int32
	if d.flattened {
		codes, rows, err = d.readIndexes(r, n, sparse)
	} else {
		var discriminators []byte
		discriminators, err = d.listed.readDiscriminators(r, n)
		if err != nil {
			return nil, nil, err
		}
		if sparse {
			rows, discriminators = present(r.Arena, discriminators, 1, nullDiscriminator)
		}
		codes, err = d.listed.codesOf(r.Arena, discriminators)
	}
	if err != nil {
		return nil, nil, err
	}
	c, err = d.listed.readMembers(r, codes)
	if err != nil {
		return nil, nil, err
	}
	c.Types = slices.Clone(d.types)
	if shared := slices.Index(d.types, nil); shared >= 0 {
		err = d.unshare(r, c, shared)
	}
	return c, rows, err
}

func (d *dynamic) readIndexes(r *Reader, n int, sparse bool) (codes, rows []int32, err error) {
	null := len(d.types)
	width := 1 << indexOrder(null)
	raw, err := r.indexBytes(n, width, null+1)
	if err != nil {
		return nil, nil, err
	}
	if sparse {
		rows, raw = present(r.Arena, raw, width, null)
	}
	codes = widenIndexes(r.Arena, raw, width)
	for i, code := range codes {
		if code == int32(null) {
			codes[i] = -1
		}
	}
	return codes, rows, nil
}

// unshare replaces the strings of SharedVariant by the values that they hold.
func (d *dynamic) unshare(r *Reader, c *column.Column, shared int) error {
	values, err := d.scanStrings(r, c.Children[shared])
	if err != nil {
		return err
	}
	c.Types[shared], c.Children[shared] = &typemap.Type{}, &column.Column{}
	first := int32(len(c.Children))
	c.Types, c.Children = append(c.Types, values.Types...), append(c.Children, values.Children...)
	if values.Len == 0 {
		return nil
	}
	for i, code := range c.Codes {
		if int(code) == shared {
			c.Codes[i], c.Index[i] = values.Codes[c.Index[i]], values.Index[c.Index[i]]
			if c.Codes[i] >= 0 {
				c.Codes[i] += first
			}
		}
	}
	return nil
}

func (d *dynamic) WritePrefix(w *Writer, c *column.Column) {
	list := d.choose(w, c)
	w.Uint64(dynamicV1)
	w.Uvarint(len(list) - 1)
	w.Uvarint(len(list) - 1)
	for _, t := range list {
		if t.typ != nil {
			w.Type(t.typ, d.BinaryTypes)
		}
	}
	d.setListed(list)
	d.planned = d.share(w, c, list)
	d.listed.WritePrefix(w, d.planned)
}

func (d *dynamic) Write(w *Writer, _ *column.Column) {
	d.listed.Write(w, d.planned)
	d.planned = nil
}

// choose lists the most frequent types of c.
func (d *dynamic) choose(w *Writer, c *column.Column) []listedType {
	var list []listedType
	for i, t := range c.Types {
		if c.Children[i].Len > 0 {
			list = append(list, listedType{name: t.String(), typ: t, source: i})
		}
	}
	slices.SortStableFunc(list, func(a, b listedType) int {
		return cmp.Compare(c.Children[b.source].Len, c.Children[a.source].Len)
	})
	var chosen []listedType
	for _, t := range list {
		sameName := func(other listedType) bool { return other.name == t.name }
		if len(chosen) == d.maxTypes || slices.ContainsFunc(chosen, sameName) {
			continue
		}
		var err error
		t.layout, err = d.member(t.typ)
		if err != nil {
			w.Fail(err)
			break
		}
		chosen = append(chosen, t)
	}
	return withShared(chosen)
}

// share returns c as a Variant of the listed types, with all others in SharedVariant.
func (d *dynamic) share(w *Writer, c *column.Column, list []listedType) *column.Column {
	shared := slices.Index(d.types, nil)
	members := make([]*column.Column, len(list))
	codeOf := make([]int32, len(c.Children))
	kernel.Fill(codeOf, int32(shared))
	for code, t := range list {
		if t.typ != nil {
			codeOf[t.source], members[code] = int32(code), c.Children[t.source]
		}
	}
	for i, t := range c.Types {
		if d.JSONAsString && int(codeOf[i]) == shared && c.Children[i].Len > 0 && holdsJSON(t) {
			w.Fail(fmt.Errorf("%.200s is past the max_types of its Dynamic, where JSON cannot be text", t))
		}
	}
	codes := column.MakeScratch[int32](w.Arena, c.Len)
	var rest []int32
	for i, code := range c.Codes {
		codes[i] = -1
		if code >= 0 {
			codes[i] = codeOf[code]
		}
		if int(codes[i]) == shared {
			rest = append(rest, int32(i))
		}
	}
	members[shared] = d.appendStrings(w, c, rest)
	return &column.Column{Shape: column.Union, Len: c.Len, Codes: codes, Children: members}
}

func holdsJSON(t *typemap.Type) bool {
	return t.Kind == typemap.JSON || slices.ContainsFunc(t.Elems, holdsJSON)
}

// scanStrings reads a value with its binary type from each string.
func (d *dynamic) scanStrings(r *Reader, encoded *column.Column) (*column.Column, error) {
	s := Scanner{Budget: r.Budget}
	for i := range encoded.Len {
		if err := s.ScanWhole(d, encoded.Value(i)); err != nil {
			return nil, fmt.Errorf("shared data: %w", err)
		}
	}
	r.Budget = s.Budget
	return d.Flush(r.Arena), nil
}

// appendStrings undoes scanStrings, for the given rows of c.
func (d *dynamic) appendStrings(w *Writer, c *column.Column, rows []int32) *column.Column {
	encoded, _ := w.Arena.Build(len(rows), func(dst []byte, i int) ([]byte, error) {
		return d.Append(w, dst, c, int(rows[i]), int(rows[i])+1), nil
	})
	return encoded
}

// present returns the rows whose index is not null, and those indexes: for 255 0 255 2, the rows 1 3 and 0 2.
// Most rows lack most JSON paths, so it passes over a word of NULLs at a time.
func present(a *column.Arena, indexes []byte, width, null int) (rows []int32, kept []byte) {
	var found column.Buffer[int32]
	lane := uint64(1)<<(8*width) - 1
	allNull := uint64(null) * (math.MaxUint64 / lane)
	n, perWord := len(indexes)/width, 8/width
	for row := 0; row < n; row += perWord {
		var word uint64
		if rest := indexes[row*width:]; len(rest) >= 8 {
			word = binary.LittleEndian.Uint64(rest)
		} else {
			last := binary.LittleEndian.AppendUint64(nil, allNull)
			copy(last, rest)
			word = binary.LittleEndian.Uint64(last)
		}
		word ^= allNull
		if word == 0 {
			continue
		}
		room, count := found.Extend(a, perWord), 0
		for j := range room {
			room[count] = int32(row + j)
			count += int(min(word&lane, 1))
			word >>= 8 * width
		}
		found.Items = found.Items[:len(found.Items)-perWord+count]
	}
	kept = a.Scratch(len(found.Items) * width)
	kernel.Gather(kept, indexes, width, found.Items)
	return found.Items, kept
}
