// Package sqltext puts users' text into SQL as text, and takes their SQL apart no further than it must.
package sqltext

import (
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
