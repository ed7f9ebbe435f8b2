package typemap

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a bare identifier or keyword
	nameToken             // an identifier in backquotes or double quotes
	stringToken           // text in single quotes
	numberToken
	symbolToken
)

type token struct {
	kind       tokenKind
	text       string // without quotes and escapes
	start, end int
}

// Token is a word, a number, a symbol or quoted text of ClickHouse's SQL.
type Token struct {
	Text       string // without quotes and escapes
	Quote      byte   // ' for a string, ` for a name, however each is quoted; else 0
	Start, End int    // where it stands in the SQL
}

// Tokens yields the tokens of sql, without blanks and comments. A symbol is one byte long.
// From anything that it cannot read, such as a quote that is not closed, the rest is one token.
func Tokens(sql string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		l := lexer{src: sql}
		for {
			previous := l.next()
			t := Token{Text: l.tok.text, Start: l.tok.start, End: l.tok.end}
			switch l.tok.kind {
			case stringToken:
				t.Quote = '\''
			case nameToken:
				t.Quote = '`'
			case endToken:
				if start := skipBlanks(sql, previous.end); start < len(sql) {
					yield(Token{Text: sql[start:], Start: start, End: len(sql)})
				}
				return
			}
			if !yield(t) {
				return
			}
		}
	}
}

// lexer reads SQL tokens. Its first error sticks and ends the input, so that
// the parser on top checks for errors once.
type lexer struct {
	src string
	tok token
	err error
}

func (l *lexer) failf(format string, args ...any) {
	if l.err == nil {
		where := "at the end"
		if rest := l.src[l.tok.start:]; rest != "" {
			where = fmt.Sprintf("at position %d, before %.30q", l.tok.start+1, rest)
		}
		l.err = fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
	}
	l.tok = token{start: len(l.src), end: len(l.src)}
}

// next returns the current token and moves to the one after it.
func (l *lexer) next() token {
	current := l.tok
	start := skipBlanks(l.src, current.end)
	l.tok = token{start: start, end: start}
	if start == len(l.src) {
		return current
	}
	if opening, closing, kind := verbatimMarks(l.src[start:]); opening != "" {
		l.verbatim(opening, closing, kind)
		return current
	}
	end := start + 1
	switch c := l.src[start]; {
	case c == '\'' || c == '`' || c == '"':
		l.quoted(c)
		return current
	case isDigit(c):
		l.tok.kind = numberToken
		for end < len(l.src) && continuesNumber(l.src[end-1], l.src[end]) {
			end++
		}
	case isWordByte(c):
		l.tok.kind = wordToken
		for end < len(l.src) && isWordByte(l.src[end]) && skipBlanks(l.src, end) == end {
			end++
		}
		if !utf8.ValidString(l.src[start:end]) {
			l.failf("a name outside quotes is not UTF-8")
			return current
		}
	default:
		l.tok.kind = symbolToken
	}
	l.tok.text, l.tok.end = l.src[start:end], end
	return current
}

func (l *lexer) peek() token {
	ahead := *l
	ahead.next()
	return ahead.tok
}

func (l *lexer) quoted(mark byte) {
	var text []byte
	for i := l.tok.start + 1; i < len(l.src); {
		switch c := l.src[i]; {
		case c == '\\' && i+1 < len(l.src):
			text, i = unescape(text, l.src, i)
		case c != mark:
			text, i = append(text, c), i+1
		case i+1 < len(l.src) && l.src[i+1] == mark:
			text, i = append(text, c), i+2
		default:
			l.tok.kind, l.tok.text, l.tok.end = nameToken, string(text), i+1
			if mark == '\'' {
				l.tok.kind = stringToken
			}
			return
		}
	}
	l.failf("the quote is not closed")
}

// verbatimMarks returns the marks of the text without escapes that s starts with: $tag$, ‘ or “.
func verbatimMarks(s string) (opening, closing string, kind tokenKind) {
	switch {
	case strings.HasPrefix(s, "‘"):
		return "‘", "’", stringToken
	case strings.HasPrefix(s, "“"):
		return "“", "”", nameToken
	case s[0] != '$':
		return "", "", 0
	}
	for i := 1; i < len(s) && s[i] < utf8.RuneSelf && isWordByte(s[i]); i++ {
		if s[i] == '$' {
			return s[:i+1], s[:i+1], stringToken
		}
	}
	return "", "", 0
}

func (l *lexer) verbatim(opening, closing string, kind tokenKind) {
	text, rest, closed := strings.Cut(l.src[l.tok.start+len(opening):], closing)
	if !closed {
		l.failf("the quote is not closed")
		return
	}
	l.tok.kind, l.tok.text, l.tok.end = kind, text, len(l.src)-len(rest)
}

// unescape appends what the escape at s[i] stands for, and returns the position after it.
func unescape(dst []byte, s string, i int) ([]byte, int) {
	c := s[i+1]
	if c == 'x' && i+4 <= len(s) {
		if b, err := strconv.ParseUint(s[i+2:i+4], 16, 8); err == nil {
			return append(dst, byte(b)), i + 4
		}
	}
	if k := strings.IndexByte("ntr0bfave", c); k >= 0 {
		return append(dst, "\n\t\r\x00\b\f\a\v\x1b"[k]), i + 2
	}
	switch {
	case c == 'N':
	case c < ' ' || strings.IndexByte("\\'\"`/=", c) >= 0:
		dst = append(dst, c)
	default: // ClickHouse keeps the backslash, for the sake of patterns
		dst = append(dst, '\\', c)
	}
	return dst, i + 2
}

func skipBlanks(s string, i int) int {
	for i < len(s) {
		rest, start := s[i:], s[i:min(i+2, len(s))]
		switch r, size := utf8.DecodeRuneInString(rest); {
		case unicode.IsSpace(r) || r == '\uFEFF':
			rest = rest[size:]
		case start == "--" || start == "//" || start == "# " || start == "#!":
			_, rest, _ = strings.Cut(rest, "\n")
		case start == "/*":
			rest = afterComment(rest[2:])
		default:
			return i
		}
		i = len(s) - len(rest)
	}
	return i
}

// afterComment returns what follows the */ of a comment, which may hold others.
func afterComment(s string) string {
	for depth := 1; depth > 0 && s != ""; {
		switch {
		case strings.HasPrefix(s, "/*"):
			depth, s = depth+1, s[2:]
		case strings.HasPrefix(s, "*/"):
			depth, s = depth-1, s[2:]
		default:
			s = s[1:]
		}
	}
	return s
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c == '$' || c >= utf8.RuneSelf
}

func continuesNumber(previous, c byte) bool {
	return c < utf8.RuneSelf && isWordByte(c) || c == '.' || previous|0x20 == 'e' && (c == '-' || c == '+')
}

// is reports whether t is the given symbol, or the given keyword in any letter case.
func (t token) is(text string) bool {
	return (t.kind == symbolToken || t.kind == wordToken) && strings.EqualFold(t.text, text)
}

func (t token) isName() bool { return t.kind == wordToken || t.kind == nameToken }

func (l *lexer) accept(text string) bool {
	found := l.tok.is(text)
	if found {
		l.next()
	}
	return found
}

func (l *lexer) expect(text string) {
	if !l.accept(text) {
		l.failf("expected %q", text)
	}
}

func (l *lexer) name() string {
	if !l.tok.isName() {
		l.failf("expected a name")
	}
	return l.next().text
}

// path reads a name whose parts may be joined by dots.
func (l *lexer) path() string {
	parts := []string{l.name()}
	for l.accept(".") {
		parts = append(parts, l.name())
	}
	return strings.Join(parts, ".")
}

func (l *lexer) text() string {
	if l.tok.kind != stringToken {
		l.failf("expected text in single quotes")
	}
	return l.next().text
}

func (l *lexer) integer() int {
	sign := ""
	if l.tok.is("-") || l.tok.is("+") {
		sign = l.next().text
	}
	n, err := strconv.Atoi(sign + l.tok.text)
	if l.tok.kind != numberToken || err != nil {
		l.failf("expected an integer")
	}
	l.next()
	return n
}

// expression reads up to the next comma or closing bracket of this level, and
// returns what it passed with ClickHouse's spacing and quoting for literals.
func (l *lexer) expression() string {
	var out strings.Builder
	for depth := 0; l.tok.kind != endToken; {
		closes := l.tok.is(")") || l.tok.is("]") || l.tok.is("}")
		switch {
		case depth == 0 && (closes || l.tok.is(",")):
			return out.String()
		case closes:
			depth--
		case l.tok.is("(") || l.tok.is("[") || l.tok.is("{"):
			depth++
		}
		switch tok := l.next(); {
		case tok.kind == stringToken:
			out.WriteString(quote(tok.text, '\''))
		case tok.is(","):
			out.WriteString(", ")
		case tok.kind != symbolToken && l.tok.isName():
			out.WriteString(l.src[tok.start:tok.end] + " ")
		default:
			out.WriteString(l.src[tok.start:tok.end])
		}
	}
	return out.String()
}

// list reads optional parentheses, calling item at each item between them.
func (l *lexer) list(item func(i int)) {
	if !l.accept("(") {
		return
	}
	for i := 0; l.err == nil && !l.tok.is(")"); i++ {
		item(i)
		if !l.accept(",") {
			break
		}
	}
	l.expect(")")
}
