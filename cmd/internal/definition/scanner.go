package definition

import (
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// scanner walks over SQL as ClickHouse prints it, and passes over what is in brackets.
// Its first failure sticks and ends the input, so that its user checks once.
type scanner struct {
	sql    string
	tokens []typemap.Token
	at     int
	failed bool
}

func scan(sql string) *scanner {
	return &scanner{sql: sql, tokens: slices.Collect(sqltext.Outermost(sql))}
}

func (s *scanner) more() bool { return s.at < len(s.tokens) }

// done reports whether all of the input was read, and was as expected.
func (s *scanner) done() bool { return !s.failed && !s.more() }

func (s *scanner) fail() { s.failed, s.at = true, len(s.tokens) }

func (s *scanner) peek(ahead int) typemap.Token { return tokenAt(s.tokens, s.at+ahead) }

// tokenAt returns the zero token beyond the ends.
func tokenAt(tokens []typemap.Token, i int) typemap.Token {
	if i < 0 || i >= len(tokens) {
		return typemap.Token{}
	}
	return tokens[i]
}

func (s *scanner) next() typemap.Token {
	t := s.peek(0)
	if s.more() {
		s.at++
	} else {
		s.fail()
	}
	return t
}

// accept passes over the first of the phrases that comes next, and reports whether one did.
func (s *scanner) accept(phrases ...string) bool {
	for _, phrase := range phrases {
		words := strings.Fields(phrase)
		end := min(s.at+len(words), len(s.tokens))
		if slices.EqualFunc(s.tokens[s.at:end], words, sqltext.Is) {
			s.at = end
			return true
		}
	}
	return false
}

func (s *scanner) expect(phrase string) {
	if !s.accept(phrase) {
		s.fail()
	}
}

// text returns a name or a string, without its quotes.
func (s *scanner) text() string { return strings.ToValidUTF8(s.next().Text, "\uFFFD") }

// since returns the SQL from an earlier position on.
func (s *scanner) since(start int) string {
	if s.failed || s.at == start {
		return ""
	}
	return s.sql[s.tokens[start].Start:s.tokens[s.at-1].End]
}

// group returns what is in the parentheses that come next.
func (s *scanner) group() string {
	s.expect("(")
	s.expect(")")
	if s.failed {
		return ""
	}
	return s.sql[s.tokens[s.at-2].End:s.tokens[s.at-1].Start]
}

// expression reads operands with operators between them. A word is a name where an operand is due, and ends
// the expression where an operator is. So of "ttl + 1 TTL comment COMMENT 'c'" it reads "ttl + 1".
func (s *scanner) expression() string {
	start := s.at
	s.operand()
	for s.operator() {
		s.operand()
	}
	return s.since(start)
}

func (s *scanner) expressions() []string {
	list := []string{s.expression()}
	for s.accept(",") {
		list = append(list, s.expression())
	}
	return list
}

// sortingKey reads an expression that may have a direction.
func (s *scanner) sortingKey() string {
	start := s.at
	s.expression()
	s.accept("ASC", "DESC")
	return s.since(start)
}

func (s *scanner) operand() {
	for isAny(s.peek(0), "-", "NOT") {
		s.at++
	}
	start := s.at
	if t := s.peek(0); t.Quote != 0 || isWord(t) || isNumber(t) {
		s.at++
	}
	for isAny(s.peek(0), "(", "[") {
		s.next()
		s.next()
	}
	if s.at == start {
		s.fail()
	}
}

func (s *scanner) operator() bool {
	start := s.at
	for isAny(s.peek(0), "+", "-", "*", "/", "%", "=", "<", ">", "!", "|", "?", ":", ".") {
		s.at++
	}
	return s.at > start || s.accept("AND", "OR", "IS", "IN", "LIKE", "ILIKE", "REGEXP",
		"NOT IN", "NOT LIKE", "NOT ILIKE", "GLOBAL IN", "GLOBAL NOT IN")
}

// split returns the items of a list, at the commas that are in no brackets.
func split(list string) (items []string) {
	start := 0
	for t := range sqltext.Outermost(list) {
		if sqltext.Is(t, ",") {
			items = append(items, strings.TrimSpace(list[start:t.Start]))
			start = t.End
		}
	}
	if last := strings.TrimSpace(list[start:]); last != "" {
		items = append(items, last)
	}
	return items
}

func isAny(t typemap.Token, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return sqltext.Is(t, text) })
}

func isWord(t typemap.Token) bool { return t.Quote == 0 && word.MatchString(t.Text) }

func isNumber(t typemap.Token) bool { return t.Quote == 0 && number.MatchString(t.Text) }

func isName(t typemap.Token) bool { return t.Quote == '`' || isWord(t) }
