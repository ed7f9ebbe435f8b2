package sqltext

import (
	"slices"

	"github.com/ch-arrow/charrow/typemap"
)

// Lexemes returns each token of sql as it is written there, with any quotes.
func Lexemes(sql string) (lexemes []string) {
	for t := range typemap.Tokens(sql) {
		lexemes = append(lexemes, sql[t.Start:t.End])
	}
	return lexemes
}

// HasWord reports whether any token of sql, in brackets or not, is one of the keywords.
func HasWord(sql string, keywords ...string) bool {
	for t := range typemap.Tokens(sql) {
		if slices.ContainsFunc(keywords, func(keyword string) bool { return Is(t, keyword) }) {
			return true
		}
	}
	return false
}
