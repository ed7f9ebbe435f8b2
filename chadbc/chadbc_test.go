package chadbc

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-adbc/go/adbc/sqldriver"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/fakeserver"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/testkit"
)

func TestFindPlaceholders(t *testing.T) {
	// $ is a ? that is a parameter.
	for _, marked := range []string{
		"SELECT $, $::Int8, -$, [$, $]", "SELECT '?', `?`, \"?\" /* ? */ -- ?", "SELECT x ? 1 : 2", "SELECT $ ? $ : $",
		"SELECT f(x) ? $ + $ : y WHERE a AND $ ? b : c", "SELECT {a:Int8} ? 1 : 2",
		"SELECT x LIMIT $ SETTINGS a = {b:Int8}",
		"SELECT trim(LEADING $ FROM s)::String", "SELECT {", "SELECT {{ $ }", "SELECT a ? b ? 1 : $ : 3",
	} {
		got := []byte(strings.ReplaceAll(marked, "$", "?"))
		for _, p := range findPlaceholders(string(got)) {
			if p.name == "" {
				got[p.at] = '$'
			}
		}
		assert.Equal(t, marked, string(got))
	}
	var fields []string
	for _, f := range parameterSchema("SELECT {a:Date}, ?, '{b:Int8}', {a:Date} FROM {t:Identifier}").Fields() {
		fields = append(fields, f.Name+":"+f.Type.String())
	}
	assert.Equal(t, []string{"a:date32", ":null", "t:utf8"}, fields)
}

func TestParseInsert(t *testing.T) {
	table := sqltext.Table{Name: "t"}
	for sql, want := range map[string]insertInto{
		"insert into table d.`a b` (x, `y.z`) values (?, ?);": {
			sqltext.Table{Database: "d", Name: "a b"}, []string{"x", "y.z"}, 2, false,
		},
		"INSERT INTO t (n.a, values) VALUES (?, 1)": {table: table, columns: []string{"n.a", "values"}},
		"INSERT INTO t (* EXCEPT a) VALUES (?)":     {table: table, hasMatcher: true},
		"INSERT INTO t VALUES (?)":                  {table: table, values: 1},
		"INSERT INTO t VALUES (?), (?)":             {table: table},
		"INSERT INTO t VALUES (?, 'a')":             {table: table},
		"INSERT INTO t SETTINGS a = 1 VALUES (?)":   {table: table},
		"INSERT INTO {t:Identifier} VALUES (?)":     {},
		"INSERT INTO d.{t:Identifier} VALUES (?)":   {},
		"INSERT INTO FUNCTION null() VALUES (?)":    {},
		"INSERT INTO":                               {},
	} {
		got, ok := parseInsert(sql)
		assert.Equal(t, want, got, sql)
		assert.Equal(t, want.table.Name != "", ok, sql)
	}
}

func TestFindCells(t *testing.T) {
	for sql, want := range map[string]string{
		"INSERT INTO t (a) VALUES ( ? , ? + 1), (NULL, [?, 2])":       "0:? 1:? + 1 0:NULL 1:[?, 2]",
		"INSERT INTO t SETTINGS a = ',' VALUES (f(?, ?), ')', {a:b})": "0:f(?, ?) 1:')' 2:{a:b}",
		"INSERT INTO t VALUES ()":                                     "0:",
		"INSERT INTO t SELECT * FROM values(?, ?)":                    "",
	} {
		var got []string
		for _, c := range findCells(sql) {
			got = append(got, fmt.Sprint(c.place, ":", sql[c.start:c.end]))
		}
		assert.Equal(t, want, strings.Join(got, " "), sql)
	}
}

// recorder answers every SELECT with one row, and keeps the last query.
type recorder struct {
	*fakeserver.Server
	mutex sync.Mutex
	last  *fakeserver.Query
}

func startRecorder(t *testing.T) *recorder {
	r, one := &recorder{}, fakeserver.Native(t, "n UInt8", "[1]")
	r.Server = fakeserver.Start(t, func(q *fakeserver.Query) fakeserver.Answer {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.last = q
		switch {
		case q.SQL == "SELECT half":
			return fakeserver.Answer{Native: one, Err: &fakeserver.Exception{Code: 159, Message: "too slow"}}
		case strings.HasPrefix(q.SQL, "SELECT"):
			return fakeserver.Answer{Native: one}
		}
		return fakeserver.Answer{}
	})
	return r
}

func (r *recorder) lastQuery() *fakeserver.Query {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.last
}

func open(t *testing.T, uri string) adbc.Statement {
	t.Helper()
	db, err := NewDriver(testkit.Allocator(t)).NewDatabase(map[string]string{
		adbc.OptionKeyURI: uri, adbc.OptionKeyUsername: "ann", adbc.OptionKeyPassword: "secret",
	})
	require.NoError(t, err)
	conn, err := db.Open(t.Context())
	require.NoError(t, err)
	s, err := conn.NewStatement()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(s.Close(), conn.Close(), db.Close())) })
	return s
}

func run(t *testing.T, s adbc.Statement, sql string) error {
	t.Helper()
	require.NoError(t, s.SetSqlQuery(sql))
	_, err := s.ExecuteUpdate(t.Context())
	return err
}

func statusOf(err error) adbc.Status {
	standard, _ := errors.AsType[adbc.Error](err)
	return standard.Code
}

func TestValuesStayOutOfTheSQL(t *testing.T) {
	r := startRecorder(t)
	s := open(t, "http://"+r.HTTP)
	values := testkit.Array(t, arrow.BinaryTypes.String, `["'); DROP TABLE t"]`)
	require.NoError(t, s.Bind(t.Context(), testkit.Batch(values, true)))
	require.NoError(t, s.SetOption(OptionPrefixSetting+"max_threads", "3"))
	require.NoError(t, run(t, s, "SELECT '?', ?"))
	q := r.lastQuery()
	assert.Equal(t, "SELECT '?', {adbc_1:Nullable(String)}", q.SQL)
	assert.Equal(t, map[string]string{"adbc_1": "'); DROP TABLE t"}, q.Parameters)
	assert.Equal(t, "ann secret 3", q.User+" "+q.Password+" "+q.Settings["max_threads"])
}

func TestErrorAfterRows(t *testing.T) {
	s := open(t, "clickhouse://"+startRecorder(t).TCP)
	require.NoError(t, s.SetSqlQuery("SELECT half"))
	result, _, err := s.ExecuteQuery(t.Context())
	require.NoError(t, err)
	defer result.Release()
	assert.True(t, result.Next())
	assert.False(t, result.Next())
	assert.Equal(t, adbc.StatusTimeout, statusOf(result.Err()))
}

func TestLostSession(t *testing.T) {
	r := startRecorder(t)
	s := open(t, "clickhouse://"+r.TCP)
	r.CloseConnections()
	require.NoError(t, run(t, s, "SET a = 1"), "it had no state to lose")
	r.CloseConnections()
	for range 2 {
		err := run(t, s, "SELECT 2")
		require.ErrorIs(t, err, client.ErrSessionLost)
		assert.Equal(t, adbc.StatusInvalidState, statusOf(err))
	}

	connector, err := sqldriver.Driver{Driver: NewDriver(nil)}.OpenConnector("uri=clickhouse://" + r.TCP)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "SET a = 1")
	require.NoError(t, err)
	r.CloseConnections()
	assert.NoError(t, db.QueryRowContext(t.Context(), "SELECT 2").Scan(new(int)), "the pool drops the connection")
}

func TestBadOptions(t *testing.T) {
	_, err := NewDriver(nil).NewDatabase(map[string]string{"uri": "ftp://ann:secret@host"})
	assert.Equal(t, adbc.StatusInvalidArgument, statusOf(err))
	assert.NotContains(t, err.Error(), "secret")
	db, err := NewDriver(nil).NewDatabase(nil)
	require.NoError(t, err)
	_, err = db.Open(t.Context())
	assert.Equal(t, adbc.StatusInvalidState, statusOf(err))

	s := open(t, "http://"+startRecorder(t).HTTP)
	assert.Equal(t, adbc.StatusNotImplemented, statusOf(s.SetOption("other", "")))
	assert.Equal(t, adbc.StatusInvalidArgument, statusOf(s.SetOption(adbc.OptionKeyIngestMode, "merge")))
	assert.Equal(t, adbc.StatusInvalidArgument, statusOf(s.SetOption(OptionPrefixOverride+"a", "poem")))
	assert.Equal(t, adbc.StatusNotFound, statusOf(s.SetOption(adbc.OptionValueIngestTargetCatalog, "main")))
}
