package column

// memo holds what has been made of a column that serves many batches.
type memo struct {
	of    *Column // as a copy of the column, which may have other values, has its pointer too
	owner *Owner
	made  map[any]*Column
}

// Lasting returns c, such as the entries of a dictionary, for [Column.Once]. What is made of it lasts as long as o.
func (o *Owner) Lasting(c *Column) *Column {
	out := *c
	out.memo = &memo{of: &out, owner: o, made: map[any]*Column{}}
	return &out
}

// Once returns what work makes of a Lasting column, and calls it only the first time for a key.
// The result is nil for any other column, and if work fails.
func (c *Column) Once(key any, work func(a *Arena) (*Column, error)) *Column {
	m := c.memo
	if m == nil || m.of != c {
		return nil
	}
	result, known := m.made[key]
	if known {
		return result
	}
	if made, err := Try(m.owner, work); err == nil {
		result = m.owner.Lasting(made)
	}
	m.made[key] = result
	return result
}
