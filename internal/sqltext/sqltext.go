// Package sqltext puts users' text into SQL as text, and takes their SQL apart no further than it must.
package sqltext

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/ch-arrow/charrow/typemap"
)

// Name returns an identifier in backquotes, which keep even a keyword a name.
func Name(name string) string { return "`" + escape(name, "`") + "`" }

// String returns a string literal.
func String(s string) string { return "'" + escape(s, "'") + "'" }

func escape(s, mark string) string { return strings.NewReplacer(`\`, `\\`, mark, `\`+mark).Replace(s) }

// Columns returns a list of columns with their types.
func Columns(columns []typemap.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = Name(c.Name) + " " + c.Type.Text()
	}
	return strings.Join(list, ", ")
}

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

const (
	quotedName = "`(?:[^`\\\\]|\\\\.|``)*`" + `|"(?:[^"\\]|\\.|"")*"`
	namePart   = `\s*(` + quotedName + "|[^\\s.`\"'();,]+)\\s*"
)

var tablePattern = regexp.MustCompile(`(?s)^(?:` + namePart + `\.)?` + namePart + `$`)

// ParseTable reads a name as SQL spells it: table or database.table, each part bare or in quotes.
func ParseTable(s string) (Table, error) {
	parts := tablePattern.FindStringSubmatch(s)
	if parts == nil {
		return Table{}, fmt.Errorf("%q is not the name of a table; write db.table, with backquotes around a part that has spaces or dots", s)
	}
	for i, part := range parts[1:] {
		if strings.HasPrefix(part, "`") || strings.HasPrefix(part, `"`) {
			columns, err := typemap.ParseStructure(part + " Nothing") // it knows the escapes
			if err != nil {
				return Table{}, err
			}
			parts[1+i] = columns[0].Name
		}
	}
	return Table{parts[1], parts[2]}, nil
}

// tokenPattern has a group for what is only blank or a comment. A heredoc runs to its next tag.
var tokenPattern = regexp.MustCompile(`(?s)^(?:(\s+|\x{FEFF}|--[^\n]*|//[^\n]*|#[ !][^\n]*|/\*.*?\*/)|'(?:[^'\\]|\\.)*'|` + quotedName + `|(\$\w*\$)|\w+|.)`)

// Statement returns a query without the semicolons and comments at its end, and without a FORMAT Native there.
func Statement(query string) string {
	query = strings.TrimPrefix(query, "\uFEFF")
	var last [3][2]int // the bounds of the last tokens that are not semicolons
	for at := 0; at < len(query); {
		match := tokenPattern.FindStringSubmatch(query[at:])
		end := at + len(match[0])
		if closing := strings.Index(query[end:], match[2]); match[2] != "" && closing >= 0 {
			end += closing + len(match[2])
		}
		if match[1] == "" && match[0] != ";" {
			last = [3][2]int{last[1], last[2], {at, end}}
		}
		at = end
	}
	if strings.EqualFold(query[last[1][0]:last[1][1]], "FORMAT") && strings.EqualFold(query[last[2][0]:last[2][1]], "Native") {
		return query[:last[0][1]]
	}
	return query[:last[2][1]]
}

// Expression returns a user's expression in parentheses that a comment at its end cannot swallow.
func Expression(s string) string { return "(" + Statement(s) + ")" }

// First returns the first of a list of expressions.
func First(list string) string {
	depth := 0
	for at := 0; at < len(list); {
		token := tokenPattern.FindString(list[at:])
		switch {
		case token == "," && depth == 0:
			return list[:at]
		case token == "(" || token == "[":
			depth++
		case token == ")" || token == "]":
			depth--
		}
		at += len(token)
	}
	return list
}
