package sqltext

import (
	"iter"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/typemap"
)

// Is reports whether t is the given symbol, or the given keyword in any letter case.
func Is(t typemap.Token, text string) bool { return t.Quote == 0 && strings.EqualFold(t.Text, text) }

// Outermost yields the tokens of sql that are in no brackets, and the outermost brackets themselves.
func Outermost(sql string) iter.Seq[typemap.Token] {
	return func(yield func(typemap.Token) bool) {
		depth := 0
		for t := range typemap.Tokens(sql) {
			if Is(t, ")") || Is(t, "]") || Is(t, "}") {
				depth--
			}
			if depth <= 0 && !yield(t) {
				return
			}
			if Is(t, "(") || Is(t, "[") || Is(t, "{") {
				depth++
			}
		}
	}
}

// StartsWith reports whether sql starts with one of the phrases, such as "CREATE TABLE".
func StartsWith(sql string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		words := strings.Fields(phrase)
		for t := range typemap.Tokens(sql) {
			if !Is(t, words[0]) {
				return false
			}
			words = words[1:]
			if len(words) == 0 {
				return true
			}
		}
		return false
	})
}

// Cut returns sql before and after the first phrase, such as "ORDER BY", that is in no brackets or quotes.
func Cut(sql, phrase string) (before, after string, found bool) {
	words := strings.Fields(phrase)
	var recent []typemap.Token
	for t := range Outermost(sql) {
		recent = append(recent[max(0, len(recent)+1-len(words)):], t)
		if slices.EqualFunc(recent, words, Is) {
			return sql[:recent[0].Start], sql[t.End:], true
		}
	}
	return sql, "", false
}

// Has reports whether sql has a phrase that is in no brackets or quotes.
func Has(sql, phrase string) bool {
	_, _, found := Cut(sql, phrase)
	return found
}

// First returns the first of a list of expressions.
func First(list string) string {
	first, _, _ := Cut(list, ",")
	return first
}

// Statement returns a query without the semicolons and comments at its end, and without a FORMAT Native there,
// so that it can stand inside another. It is not for an INSERT, whose data is no SQL.
func Statement(query string) string {
	query = strings.TrimPrefix(query, "\uFEFF")
	var last [3]typemap.Token // that are not semicolons
	for t := range typemap.Tokens(query) {
		if !Is(t, ";") {
			last = [3]typemap.Token{last[1], last[2], t}
		}
	}
	if Is(last[1], "FORMAT") && Is(last[2], "Native") {
		return query[:last[0].End]
	}
	return query[:last[2].End]
}

// Expression returns a user's expression in parentheses that a comment at its end cannot swallow.
func Expression(s string) string { return "(" + Statement(s) + ")" }

// IsEmpty reports whether sql has nothing but blanks, comments and semicolons.
func IsEmpty(sql string) bool {
	for t := range typemap.Tokens(sql) {
		if !Is(t, ";") {
			return false
		}
	}
	return true
}

// IsSelect reports whether sql is a query that can stand inside another.
func IsSelect(sql string) bool {
	return StartsWith(sql, "SELECT", "FROM", "(") || StartsWith(sql, "WITH") && !Has(sql, "INSERT INTO")
}

// OnlyReads reports whether sql changes nothing, and so can be run again.
func OnlyReads(sql string) bool {
	return IsSelect(sql) || StartsWith(sql, "SHOW", "DESC", "DESCRIBE", "EXPLAIN", "EXISTS")
}

// LeavesState reports whether sql is there for what it does to later statements of its session.
func LeavesState(sql string) bool {
	for more := true; more && !OnlyReads(sql) && !StartsWith(sql, "INSERT"); {
		switch {
		case StartsWith(sql, "SET DEFAULT ROLE"): // it changes the user
		case StartsWith(sql, "USE", "SET", "BEGIN", "START TRANSACTION", "COMMIT", "ROLLBACK", "EXECUTE AS",
			"CREATE TEMPORARY", "CREATE OR REPLACE TEMPORARY", "REPLACE TEMPORARY", "ATTACH TEMPORARY"):
			return true
		}
		_, sql, more = Cut(sql, "PARALLEL WITH")
	}
	return false
}

// Placeholders yields the name and the type of each {name:Type} in sql.
func Placeholders(sql string) iter.Seq2[string, string] {
	return func(yield func(name, typeName string) bool) {
		var recent [2]typemap.Token
		name, start := "", 0
		for t := range typemap.Tokens(sql) {
			switch {
			case Is(recent[0], "{") && recent[1].Quote != '\'' && Is(t, ":"):
				name, start = recent[1].Text, t.End
			case Is(t, "}") && name != "":
				if !yield(name, strings.TrimSpace(sql[start:t.Start])) {
					return
				}
				name = ""
			}
			recent = [2]typemap.Token{recent[1], t}
		}
	}
}
