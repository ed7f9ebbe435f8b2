package sqltext_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

func TestStatement(t *testing.T) {
	for sql, want := range map[string]string{
		"\uFEFFSELECT 1;\r\n":                    "SELECT 1",
		"SELECT ';' -- why":                      "SELECT ';'",
		"SELECT 1 format native; /* done */ ;":   "SELECT 1",
		"SELECT 1 /* a /* b */ c */ // d\n# e":   "SELECT 1",
		"SELECT $x$ -- ; $x$, $$;$$;":            "SELECT $x$ -- ; $x$, $$;$$",
		"SELECT ‘--’ AS “;”;":                    "SELECT ‘--’ AS “;”",
		"SELECT 'FORMAT' `Native`":               "SELECT 'FORMAT' `Native`",
		"SELECT 'it''s \\' -- in', 'not closed;": "SELECT 'it''s \\' -- in', 'not closed;",
		"-- nothing":                             "",
	} {
		assert.Equal(t, want, sqltext.Statement(sql))
		assert.Equal(t, want == "", sqltext.IsEmpty(sql), sql)
	}
	assert.Equal(t, "(a > 1)", sqltext.Expression("a > 1 -- few"))
	assert.Equal(t, "f(a, [1, 2], ',')", sqltext.First("f(a, [1, 2], ','), b"))
}

func TestPhrases(t *testing.T) {
	before, after, found := sqltext.Cut("E('order by', (ORDER BY)) order /**/ by x", "ORDER BY")
	assert.Equal(t, []any{"E('order by', (ORDER BY)) ", " x", true}, []any{before, after, found})
	assert.False(t, sqltext.Has("`ORDER` BY", "ORDER BY"))
	assert.False(t, sqltext.StartsWith("CREATE", "CREATE TABLE"))
}

func TestKindsOfStatement(t *testing.T) {
	for _, sql := range []string{"select 1", "/* a */ (SELECT 1)", "WITH 1 AS a SELECT a", "FROM t SELECT a",
		"show tables"} {
		assert.True(t, sqltext.OnlyReads(sql), sql)
		assert.False(t, sqltext.LeavesState(sql), sql)
	}
	for _, sql := range []string{
		"WITH 1 AS a INSERT INTO t SELECT a", "INSERT INTO t FORMAT TSV\nPARALLEL WITH SET", "selection",
		"SET DEFAULT ROLE r TO u", "CREATE TABLE temporary (a Int8)", "ALTER TABLE t UPDATE set = 1 WHERE 1",
	} {
		assert.False(t, sqltext.OnlyReads(sql), sql)
		assert.False(t, sqltext.LeavesState(sql), sql)
	}
	for _, sql := range []string{
		"use d", "-- c\nSET limit = 3", "SET ROLE r", "BEGIN TRANSACTION",
		"create or replace temporary table t (a Int8)",
		"DROP TABLE t PARALLEL WITH CREATE TEMPORARY TABLE t (a Int8)",
	} {
		assert.True(t, sqltext.LeavesState(sql), sql)
	}
}

func TestPlaceholders(t *testing.T) {
	got := maps.Collect(sqltext.Placeholders("SELECT { a : Array(Enum('}' = 1)) }, '{b:Int8}', {'k': 1}, " +
		"{c:String} -- {d:Int8}"))
	assert.Equal(t, map[string]string{"a": "Array(Enum('}' = 1))", "c": "String"}, got)
}

func TestParseTable(t *testing.T) {
	for s, want := range map[string]sqltext.Table{
		"t": {Name: "t"}, " db . t ": {"db", "t"}, "my-db.2024_é": {"my-db", "2024_é"}, "2024.1e5": {"2024", "1e5"},
		"`a.b\\``.\"c\"\"d\"": {"a.b`", `c"d`},
	} {
		got, err := sqltext.ParseTable(s)
		require.NoError(t, err, s)
		assert.Equal(t, want, got)
	}
	for _, s := range []string{"", "a b", "a.b.c", ".a", "a.", "a--b", "a//b", "`a`b", "a`b`", "'a'", "`a", "f(1)",
		"a;", "``"} {
		_, err := sqltext.ParseTable(s)
		assert.Error(t, err, s)
	}
}

func FuzzQuotedTextStaysOneToken(f *testing.F) {
	for _, seed := range []string{"a", "it's", "`\\", "\x00\n\xff", "$$ /*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		tokens := slices.Collect(typemap.Tokens(sqltext.String(s) + " " + sqltext.Name(s)))
		require.Len(t, tokens, 2)
		require.Equal(t, []string{s, s}, []string{tokens[0].Text, tokens[1].Text})
		require.LessOrEqual(t, len(sqltext.Statement(s)), len(s))
	})
}
