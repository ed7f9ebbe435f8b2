package client_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/fakeserver"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
)

type (
	query  = fakeserver.Query
	answer = fakeserver.Answer
)

// fixture is a fake server that remembers its queries, and one way to reach it.
type fixture struct {
	*fakeserver.Server
	t      *testing.T
	scheme string
	keys   string

	mutex   sync.Mutex
	queries []*query
	respond func(*query) answer
}

func newFixture(t *testing.T, scheme, keys string) *fixture {
	f := &fixture{t: t, scheme: scheme, keys: keys}
	f.answerWith(func(*query) answer { return numbers(t, "1", "2") })
	f.Server = fakeserver.Start(t, func(q *query) answer {
		f.mutex.Lock()
		f.queries = append(f.queries, q)
		respond := f.respond
		f.mutex.Unlock()
		return respond(q)
	})
	return f
}

func eachProtocol(t *testing.T, test func(t *testing.T, f *fixture)) {
	for _, scheme := range []string{"http", "clickhouse"} {
		for _, keys := range []string{"compress=0", "compress=1"} {
			t.Run(scheme+","+keys, func(t *testing.T) {
				t.Parallel()
				test(t, newFixture(t, scheme, keys))
			})
		}
	}
}

func (f *fixture) overHTTP() bool { return f.scheme == "http" }

func (f *fixture) address() string {
	if f.overHTTP() {
		return f.HTTP
	}
	return f.TCP
}

func (f *fixture) answerWith(respond func(*query) answer) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.respond = respond
}

// seen returns the queries that hold a text.
func (f *fixture) seen(text string) (queries []*query) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, q := range f.queries {
		if strings.Contains(q.SQL, text) {
			queries = append(queries, q)
		}
	}
	return queries
}

func (f *fixture) last(text string) *query {
	f.t.Helper()
	queries := f.seen(text)
	require.NotEmpty(f.t, queries, text)
	return queries[len(queries)-1]
}

func (f *fixture) connect(options ...client.Option) *client.Client {
	return connect(f.t, f.scheme+"://"+f.address()+"?"+f.keys, options...)
}

func connect(t *testing.T, url string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.New(url, append(options, client.WithNative(native.WithAllocator(testkit.Allocator(t))))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// numbers is an answer with a block for each value.
func numbers(t *testing.T, values ...string) (a answer) {
	for _, value := range values {
		a.Native = append(a.Native, fakeserver.Native(t, "n UInt8", "["+value+"]")...)
	}
	return a
}

type querier interface {
	Query(context.Context, string, ...client.Option) (client.Result, error)
}

// firstColumn returns the values up to any error.
func firstColumn(ctx context.Context, c querier, sql string, options ...client.Option) (values []string, _ error) {
	result, err := c.Query(ctx, sql, options...)
	if err != nil {
		return nil, err
	}
	defer result.Release()
	for batch, err := range result.All() {
		if err != nil {
			return values, err
		}
		for i := range int(batch.NumRows()) {
			values = append(values, strings.Clone(batch.Column(0).ValueStr(i)))
		}
	}
	return values, nil
}

func requireRows(t *testing.T, c querier, options ...client.Option) {
	t.Helper()
	values, err := firstColumn(t.Context(), c, "SELECT n", options...)
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2"}, values)
}

func TestQuerySendsWhatItIsGiven(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		c := f.connect(client.WithUser("ann"), client.WithPassword("secret"), client.WithSetting("a", "1"))
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1, 15: 2}, SpanID: trace.SpanID{3}})
		const sql = "SELECT {s:String}, {a:Array(String)}, {i:Identifier}, {z:Nullable(Int8)}; // https://x ;\n"
		var progress client.Progress
		result, err := c.Query(
			trace.ContextWithSpanContext(t.Context(), span),
			sql,
			client.WithQueryID("mine"),
			client.WithSetting("b", "2"),
			client.WithNullParameter("z"),
			client.WithParameter("s", "a\\b\t"), client.WithParameter("a", `['a\'b']`), client.WithParameter("i",
				`a\b`), client.WithProgress(func(p client.Progress) { progress = p }))
		require.NoError(t, err)
		batches, err := testkit.Collect(t, result, nil)
		require.NoError(t, err)
		assert.Equal(t, "[1,2]", testkit.JSON(t, batches, "n"))
		assert.Equal(t, client.Progress{Rows: 1, WrittenRows: 2, QueryID: "mine"}, progress)
		assert.Equal(t, progress, result.Progress())

		q := f.last("SELECT")
		assert.Equal(t, []string{sql, "mine", "ann", "secret", span.TraceID().String()},
			[]string{q.SQL, q.ID, q.User, q.Password, q.TraceID})
		assert.Subset(t, q.Settings, map[string]string{"a": "1", "b": "2"})
		assert.Equal(t, map[string]string{"s": `a\\b\t`, "a": `['a\'b']`, "i": `a\b`, "z": `\N`}, q.Parameters)

		result, err = c.Query(t.Context(), "SELECT 2")
		require.NoError(t, err)
		result.Release()
		assert.Equal(t, f.last("SELECT 2").ID, result.QueryID())
		assert.NotContains(t, f.last("SELECT 2").Settings, "b")

		_, err = c.Query(t.Context(), "SELECT {p:String}, {p:Array(String)}", client.WithParameter("p", `\`))
		require.ErrorContains(t, err, "use two parameters")
		require.ErrorContains(t, c.Exec(t.Context(), " ; -- nothing"), "empty")
	})
}

func TestLoginOfACall(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		c := f.connect(client.WithUser("ann"), client.WithPassword("secret"), client.WithMaxConnections(1))
		login := func(options ...client.Option) []string {
			requireRows(t, c, options...)
			q := f.last("SELECT n")
			return []string{q.User, q.Password, q.Database, q.Header.Get("Authorization")}
		}
		assert.Equal(t, []string{"ann", "secret", "scratch"}, login(client.WithDatabase("scratch"))[:3])
		assert.Equal(t, []string{"bob", "", ""}, login(client.WithUser("bob"))[:3])
		assert.Equal(t, []string{"bob", "his", ""}, login(client.WithPassword("his"), client.WithUser("bob"))[:3])
		assert.Equal(t, []string{"ann", "secret", ""}, login()[:3])
		want := []string{" JWT AUTHENTICATION ", "token", "", ""}
		if f.overHTTP() {
			want = []string{"", "", "", "Bearer token"}
		}
		assert.Equal(t, want, login(client.WithBearerToken("token")))
		assert.Equal(t, 1, c.Stats().Idle)

		expired := errors.New("expired")
		source := client.WithTokenSource(func(context.Context) (string, error) { return "", expired })
		require.ErrorIs(t, c.Exec(t.Context(), "SELECT 1", source), expired)
	})
}

func TestErrorsOfTheServer(t *testing.T) {
	for _, untagged := range []bool{false, true} {
		eachProtocol(t, func(t *testing.T, f *fixture) {
			f.Untagged = untagged
			c := f.connect(client.WithPassword("hunter2"))
			for _, rows := range [][]string{nil, {"1", "2"}} {
				f.answerWith(func(*query) answer {
					a := numbers(t, rows...)
					a.Err = &fakeserver.Exception{Code: 202, Message: "busy, hunter2"}
					return a
				})
				values, err := firstColumn(t.Context(), c, "SELECT n")
				assert.Equal(t, rows, values)
				var exception *client.Exception
				require.ErrorAs(t, err, &exception)
				assert.Equal(t, 202, exception.Code)
				assert.True(t, strings.HasPrefix(exception.Message, "busy, [password]"), exception.Message)
				assert.True(t, client.Retryable(err))
			}

			f.answerWith(func(*query) answer {
				return answer{Native: numbers(t, "1").Native,
					Err: fakeserver.ErrHangUp}
			})
			_, err := firstColumn(t.Context(), c, "SELECT n")
			require.ErrorAs(t, err, new(*client.ConnectionError))
			require.NotErrorIs(t, err, io.EOF)
			assert.True(t, client.Retryable(err))
		})
	}
}

func TestResultsWithoutRows(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		f.answerWith(func(q *query) answer {
			switch {
			case strings.HasPrefix(q.SQL, "DESCRIBE (SELECT a, b\n)"):
				return fakeserver.Described(t, "a Int8, b String")
			case strings.HasPrefix(q.SQL, "SELECT"):
				return answer{Native: fakeserver.Native(t, "a Int8, b String")}
			}
			return answer{}
		})
		c := f.connect(client.WithMaxConnections(1))
		result, err := c.Query(t.Context(), "SELECT a, b; -- none", client.WithNative(native.WithColumns("b")))
		require.NoError(t, err)
		assert.Equal(t, []int{0}, result.Schema().FieldIndices("b"))
		assert.False(t, result.Next())
		result.Release()

		result, err = c.Query(t.Context(), "DROP TABLE t")
		require.NoError(t, err)
		assert.Zero(t, result.Schema().NumFields())
		result.Release()
	})
}

func TestExternalTablesTravelWithTheQuery(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		ids := testkit.Batch(testkit.Array(t, arrow.PrimitiveTypes.Uint8, "[7]"), false)
		requireRows(t, f.connect(), client.WithExternalTable("ids", ids, ids),
			client.WithExternalTable("none", ids.NewSlice(0, 0)))
		block := testkit.Block("UInt8", 1, "07")
		want := map[string][]byte{"ids": append(block, block...), "none": testkit.Block("UInt8", 0)}
		assert.Equal(t, want, f.last("SELECT n").External)
	})
}

func TestWhatOnlyTCPCarries(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		f.answerWith(func(*query) answer {
			a := numbers(t, "1", "2")
			a.Totals = numbers(t, "3").Native
			a.Logs = fakeserver.Native(t, "event_time DateTime, event_time_microseconds UInt32, priority Int8, "+
				"text String", `[60, 5, 4, "careful"]`)
			a.Events = fakeserver.Native(t, "thread_id UInt64, type Int8, name String, value Int64",
				`[9, 1, "Query", 1]`, `[0, 2, "Memory", 64]`)
			return a
		})
		c := f.connect()
		requireRows(t, c)
		var got []any
		options := []client.Option{
			client.WithLogs("warning", func(e client.LogEntry) { got = append(got, e) }),
			client.WithProfileEvents(func(e client.ProfileEvent) { got = append(got, e) }),
			client.WithTotals(func(batch arrow.RecordBatch) { got = append(got, batch.Column(0).String()) }),
		}
		if f.overHTTP() {
			for _, option := range options {
				require.ErrorContains(t, c.Exec(t.Context(), "SELECT n", option), "HTTP does not carry")
			}
			return
		}
		requireRows(t, c, options...)
		assert.Equal(t, []any{
			client.LogEntry{Time: time.Unix(60, 5000), Level: slog.LevelWarn, Text: "careful"},
			client.ProfileEvent{Name: "Memory", Value: 64, Gauge: true}, "[3]",
		}, got)
	})
}

func TestStateNeedsASession(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		c := f.connect(client.WithMaxConnections(2))
		require.ErrorIs(t, c.Exec(t.Context(), "/* now */ use other"), client.ErrNeedsSession)
		assert.Empty(t, f.seen("other"))

		s, err := c.NewSession(t.Context(), client.WithDatabase("first"))
		require.NoError(t, err)
		require.NoError(t, s.Exec(t.Context(), "USE other"))
		result, err := s.Query(t.Context(), "SELECT n")
		require.NoError(t, err)
		require.ErrorContains(t, s.Exec(t.Context(), "SELECT n"), "one statement at a time")
		_, err = testkit.Collect(t, result, nil)
		require.NoError(t, err)
		require.ErrorContains(t, s.Exec(t.Context(), "SELECT n", client.WithDatabase("x")), "cannot change")
		assert.Equal(t, 1, c.Stats().InUse)

		f.CloseConnections()
		if f.overHTTP() {
			requireRows(t, s)
			assert.Equal(t, f.last("USE `first`").Settings["session_id"], f.last("SELECT n").Settings["session_id"])
			f.answerWith(func(*query) answer { return answer{Err: &fakeserver.Exception{Code: 372}} })
		}
		err = s.Exec(t.Context(), "SELECT n")
		require.ErrorIs(t, err, client.ErrSessionLost)
		assert.False(t, client.Retryable(err))
		require.NoError(t, s.Close())
		require.ErrorIs(t, s.Exec(t.Context(), "SELECT n"), client.ErrSessionLost)
		assert.Zero(t, c.Stats().InUse)
	})
}
