package sqltext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/typemap"
)

// Table is the name of a table.
type Table struct {
	Database string // empty for the connection's
	Name     string
}

func (t Table) String() string {
	if t.Database == "" {
		return Name(t.Name)
	}
	return Name(t.Database) + "." + Name(t.Name)
}

// ParseTable reads a name as SQL spells it: table or database.table, each part bare or in quotes.
// A bare part may hold what SQL would want quoted, such as a hyphen.
func ParseTable(s string) (Table, error) {
	switch parts := NameParts(s); {
	case slices.Contains(parts, ""):
	case len(parts) == 1:
		return Table{Name: parts[0]}, nil
	case len(parts) == 2:
		return Table{parts[0], parts[1]}, nil
	}
	return Table{}, fmt.Errorf(
		"%q is not the name of a table; write db.table, with backquotes around a part that has spaces or dots", s)
}

// NameParts returns the parts between the dots of s, or nil if s is no name.
func NameParts(s string) []string {
	parts := []string{""}
	var previous typemap.Token
	for t := range typemap.Tokens(s) {
		last, gap := len(parts)-1, s[previous.End:t.Start]
		adjoins := gap == "" && previous.Quote == 0 && t.Quote == 0
		switch {
		case strings.TrimSpace(gap) != "": // what looks like a comment would drop out of the name
			return nil
		case parts[last] != "" && !adjoins && !Is(t, "."):
			return nil
		case t.Quote == '`' && t.Text != "":
			parts[last] = t.Text
		case t.Quote != 0 || strings.ContainsAny(t.Text, "`\"'();,"):
			return nil
		default: // a number may hold a dot
			pieces := strings.Split(t.Text, ".")
			parts[last] += pieces[0]
			parts = append(parts, pieces[1:]...)
		}
		previous = t
	}
	if strings.TrimSpace(s[previous.End:]) != "" {
		return nil
	}
	return parts
}
