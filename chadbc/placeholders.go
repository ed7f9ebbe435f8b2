package chadbc

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// placeholder is a ? or a {name:Type} in SQL.
type placeholder struct {
	name, typeName string // empty for a ?
	at             int    // where a ? stands
}

// beforeOperand are the keywords after which a ? is a value.
var beforeOperand = []string{
	"SELECT", "DISTINCT", "ALL", "WITH", "FROM", "WHERE", "PREWHERE", "HAVING", "QUALIFY", "ON", "BY",
	"AND", "OR", "NOT", "IN", "LIKE", "ILIKE", "REGEXP", "BETWEEN", "DIV", "MOD", "CASE", "WHEN", "THEN", "ELSE",
	"LIMIT", "OFFSET", "INTERVAL", "JOIN", "TO", "STEP",
}

// findPlaceholders returns those of sql, in their order.
//
// A ? is also ClickHouse's conditional operator. It is that if it follows an operand, and a colon is still to come:
//
//	SELECT ?, x > ? ? 'big' : ?        the third is the operator
func findPlaceholders(sql string) (found []placeholder) {
	var tokens []typemap.Token // a {name:Type} is only its braces here
	named, lastColon := map[int]placeholder{}, -1
	all := slices.Collect(typemap.Tokens(sql))
	for i := 0; i < len(all); i++ {
		t := all[i]
		if sqltext.Is(t, "{") {
			length := slices.IndexFunc(all[i+1:], isBrace)
			for name, typeName := range sqltext.Placeholders(sql[t.Start:all[i+1+length].End]) {
				named[len(tokens)] = placeholder{name: name, typeName: typeName}
				i += length
			}
		}
		if sqltext.Is(t, ":") && (t.Start == 0 || sql[t.Start-1] != ':') && (t.End == len(sql) || sql[t.End] != ':') {
			lastColon = len(tokens)
		}
		tokens = append(tokens, t)
	}
	afterOperand := false
	for i, t := range tokens {
		if p, ok := named[i]; ok {
			found = append(found, p)
		}
		isValue := sqltext.Is(t, "?") && (!afterOperand || i > lastColon)
		if isValue {
			found = append(found, placeholder{at: t.Start})
		}
		afterOperand = isValue || endsOperand(t)
	}
	return found
}

func isBrace(t typemap.Token) bool { return sqltext.Is(t, "{") || sqltext.Is(t, "}") }

func endsOperand(t typemap.Token) bool {
	if t.Quote == 0 && len(t.Text) == 1 && slices.Contains([]byte("([{,?:+-*/%=<>|"), t.Text[0]) {
		return false
	}
	return !slices.ContainsFunc(beforeOperand, func(keyword string) bool { return sqltext.Is(t, keyword) })
}

// distinct returns the parameters that placeholders stand for: each ?, and each name once.
func distinct(placeholders []placeholder) (parameters []placeholder) {
	seen := map[string]bool{}
	for _, p := range placeholders {
		if p.name == "" || !seen[p.name] {
			parameters = append(parameters, p)
		}
		seen[p.name] = true
	}
	return parameters
}

// parameterSchema has a field for each parameter. That of a ? has no name, and the null type, which means any.
func parameterSchema(sql string) *arrow.Schema {
	var fields []arrow.Field
	for _, p := range distinct(findPlaceholders(sql)) {
		field := arrow.Field{Name: p.name, Type: arrow.Null, Nullable: true}
		if p.name != "" {
			field = arrow.Field{Name: p.name, Type: arrow.BinaryTypes.String} // such as an Identifier
		}
		if t, err := typemap.Parse(p.typeName); err == nil {
			if schema, err := (typemap.Mapping{}).Schema([]typemap.Column{{Name: p.name, Type: t}}); err == nil {
				field = schema.Field(0)
			}
		}
		fields = append(fields, field)
	}
	return arrow.NewSchema(fields, nil)
}

// nameOf returns the name under which the server gets the ? of a field.
func nameOf(field int) string { return "adbc_" + strconv.Itoa(field+1) }
