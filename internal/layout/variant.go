package layout

import (
	"fmt"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// variant has a discriminator byte for each value: the member's number, or 255
// for NULL. In Native the prefix is a mode and the members' prefixes, and the data
// is all discriminators and then each member's values. In COMPACT mode the
// discriminators come in runs.
type variant struct {
	members []Layout
	compact bool
	unionBuilder
}

const (
	nullDiscriminator = 255
	basicMode         = 0
	compactMode       = 1
)

func (v *variant) ReadPrefix(r *Reader) error {
	mode, err := r.Uint64()
	if err != nil {
		return err
	}
	if mode > compactMode {
		return fmt.Errorf("unknown Variant mode %d", mode)
	}
	v.compact = mode == compactMode
	return v.readMemberPrefixes(r)
}

func (v *variant) readMemberPrefixes(r *Reader) error {
	for _, member := range v.members {
		if err := member.ReadPrefix(r); err != nil {
			return err
		}
	}
	return nil
}

func (v *variant) Read(r *Reader, n int) (*column.Column, error) {
	discriminators, err := v.readDiscriminators(r, n)
	if err != nil {
		return nil, err
	}
	codes, err := v.codesOf(r.Arena, discriminators)
	if err != nil {
		return nil, err
	}
	return v.readMembers(r, codes)
}

func (v *variant) readDiscriminators(r *Reader, n int) ([]byte, error) {
	if !v.compact {
		return r.values(n, 1, true)
	}
	var all column.Buffer[byte]
	for len(all.Items) < n {
		rows, err := r.Uvarint()
		if err != nil {
			return nil, err
		}
		if rows == 0 || rows > uint64(n-len(all.Items)) {
			return nil, fmt.Errorf("a run of %d Variant values does not fit the %d that are left",
				rows, n-len(all.Items))
		}
		if err := readRun(r, &all, int(rows)); err != nil {
			return nil, err
		}
	}
	return all.Items, nil
}

func readRun(r *Reader, all *column.Buffer[byte], rows int) error {
	switch uniform, err := r.Byte(); {
	case err != nil:
		return err
	case uniform == 0:
		if _, err := r.Expect(rows, 1); err != nil {
			return err
		}
		return r.ReadFull(all.Extend(r.Arena, rows))
	case uniform > 1:
		return fmt.Errorf("unknown kind %d of a run of Variant values", uniform)
	}
	discriminator, err := r.Byte()
	if err == nil {
		err = r.spend(rows, emptyCost)
	}
	if err == nil {
		kernel.Fill(all.Extend(r.Arena, rows), discriminator)
	}
	return err
}

func (v *variant) codesOf(a *column.Arena, discriminators []byte) ([]int32, error) {
	allowed := kernel.Range{Low: [4]uint64{nullDiscriminator}, Span: [4]uint64{uint64(len(v.members))}}
	if i := allowed.Outside(discriminators, 1); i >= 0 {
		return nil, v.unknown(discriminators[i])
	}
	codes := column.MakeScratch[int32](a, len(discriminators))
	for i, d := range discriminators {
		codes[i] = int32(d+1) - 1
	}
	return codes, nil
}

func (v *variant) unknown(discriminator byte) error {
	return fmt.Errorf("discriminator %d is past the %d types that it refers to", discriminator, len(v.members))
}

func (v *variant) readMembers(r *Reader, codes []int32) (*column.Column, error) {
	index, counts := r.Arena.Positions(codes, len(v.members))
	c := &column.Column{Shape: column.Union, Len: len(codes), Codes: codes, Index: index}
	c.Children = make([]*column.Column, len(counts))
	for i, member := range v.members {
		var err error
		c.Children[i], err = member.Read(r, int(counts[i]))
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (v *variant) WritePrefix(w *Writer, c *column.Column) {
	w.Uint64(basicMode)
	for i, member := range v.members {
		member.WritePrefix(w, c.Children[i])
	}
}

func (v *variant) Write(w *Writer, c *column.Column) {
	discriminators := w.Arena.Scratch(c.Len)
	kernel.Convert(discriminators, c.Codes)
	w.Bytes(discriminators)
	for i, member := range v.members {
		member.Write(w, c.Children[i])
	}
}

func (v *variant) Scan(s *Scanner, p, n int) int {
	for ; n > 0 && p >= 0; n-- {
		if p >= len(s.Src) {
			return s.short()
		}
		switch d := s.Src[p]; {
		case d == nullDiscriminator:
			v.pad(s)
			p++
		case int(d) >= len(v.members):
			return s.fail(p, v.unknown(d))
		default:
			v.add(s.Arena, int(d))
			p = v.members[d].Scan(s, p+1, 1)
		}
	}
	return p
}

func (v *variant) Truncate(n int) { v.truncate(n, v.members) }

func (v *variant) Flush(a *column.Arena) *column.Column { return v.flush(a, v.members) }

func (v *variant) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	for i := lo; i < hi; i++ {
		code := c.Codes[i]
		dst = append(dst, byte(code))
		if code >= 0 {
			dst = v.members[code].Append(w, dst, c.Children[code], int(c.Index[i]), int(c.Index[i])+1)
		}
	}
	return dst
}

// unionBuilder gathers the codes of a Union column.
type unionBuilder struct {
	codes  column.Buffer[int32]
	counts []int // by member
}

func (u *unionBuilder) add(a *column.Arena, code int) {
	for code >= len(u.counts) {
		u.counts = append(u.counts, 0)
	}
	u.counts[code]++
	u.codes.Add(a, int32(code))
}

func (u *unionBuilder) pad(s *Scanner) { u.codes.Add(s.Arena, -1) }

func (u *unionBuilder) truncate(n int, members []Layout) {
	for _, code := range u.codes.Items[n:] {
		if code >= 0 {
			u.counts[code]--
			members[code].Truncate(u.counts[code])
		}
	}
	u.codes.Items = u.codes.Items[:n]
}

func (u *unionBuilder) flush(a *column.Arena, members []Layout) *column.Column {
	children := make([]*column.Column, len(members))
	for i, member := range members {
		children[i] = member.Flush(a)
	}
	clear(u.counts)
	return a.NewUnion(u.codes.Flush(), children)
}
