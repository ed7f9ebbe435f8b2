package client

import (
	"fmt"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

type parameter struct {
	text string
	null bool
}

// WithParameter fills {name:Type} in a query with text that the server parses as that type:
// 42, 2024-01-31, [1, 2] or ['it\'s']. A String gets the text as it is.
func WithParameter(name, text string) Option {
	return withParameter("WithParameter", name, parameter{text: text})
}

// WithNullParameter fills {name:Nullable(Type)} in a query with NULL.
func WithNullParameter(name string) Option {
	return withParameter("WithNullParameter", name, parameter{null: true})
}

func withParameter(optionName, name string, p parameter) Option {
	return option(optionName, asDefault|inQuery|inDescribe, func(r *request) {
		r.require(name != "", "the name of a parameter is empty")
		r.parameters[name] = p
	})
}

var parameterEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`)

// encodeParameters returns the parameters as the server parses them, which depends on the types that sql declares.
// It undoes escapes in a scalar, but takes a literal, which has its own, and an identifier as they are:
//
//	{p:String}          a\b        is sent as  a\\b
//	{p:Array(String)}   ['a\\b']   is sent as  ['a\\b']
//
// No one encoding serves both, so the placeholders must be read.
func encodeParameters(sql string, parameters map[string]parameter) (map[string]string, error) {
	encoded := make(map[string]string, len(parameters))
	depends := false
	for name, p := range parameters {
		encoded[name] = parameterEscaper.Replace(p.text)
		depends = depends || encoded[name] != p.text
		if p.null {
			encoded[name] = `\N`
		}
	}
	if !depends {
		return encoded, nil
	}
	verbatim := map[string]bool{}
	for name, typeName := range sqltext.Placeholders(sql) {
		text := parameters[name].text
		if parameterEscaper.Replace(text) == text {
			continue
		}
		was, seen := verbatim[name]
		verbatim[name] = isVerbatim(typeName)
		if seen && was != verbatim[name] {
			return nil, fmt.Errorf("the parameter %q has types that take escapes differently; use two parameters", name)
		}
		if verbatim[name] {
			encoded[name] = text
		}
	}
	return encoded, nil
}

func isVerbatim(typeName string) bool {
	t, err := typemap.Parse(typeName)
	if err != nil {
		return typeName == "Identifier"
	}
	switch t.NotNull().Underlying().Kind {
	case typemap.Array, typemap.Map, typemap.Tuple, typemap.QBit:
		return true
	default:
		return false
	}
}
