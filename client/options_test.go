package client_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
)

func TestURLsThatAreRefused(t *testing.T) {
	for url, want := range map[string]string{
		"host:9000":                                   "is not like",
		"ftp://host":                                  "must start with",
		"http://ann:s3cr3t/x@host":                    "percent-encode",
		"http://ann:123?s3cr3t@host":                  "percent-encode",
		"http://a,,b":                                 "is not like",
		"http://host/gateway/db":                      "http_path",
		"http://host/a?database=b":                    `"database"`,
		"http://ann:s3cr3t@host?password=other":       `"password"`,
		"http://host?max_threads=1&max_threads=2":     "twice",
		"https://host?secure=false":                   `"secure"`,
		"http://host?skip_verify=true":                "need TLS",
		"http://host?compress=gzip":                   `"compress"`,
		"http://host?debug=true":                      `"debug"`,
		"http://host?block_buffer_size=4":             `"block_buffer_size"`,
		"http://host?connection_open_strategy=sorted": "round_robin",
		"http://host?dial_timeout=5":                  `"dial_timeout"`,
		"http://host?max_open_conns=-1":               "negative",
		"http://host?http_proxy=s3cr3t":               `"http_proxy"`,
		"http://host?session_id=1":                    "NewSession",
		"http://host?param_x=1":                       "cannot be given as a setting",
		"clickhouse://host?http_path=/x":              "http://",
	} {
		_, err := client.New(url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestURLsOfClickHouseGo(t *testing.T) {
	for url, want := range map[string][]string{
		"clickhouse://a:1,[::1]:2,b/db?alt_hosts=c:3&hosts=d&debug=false": {"d:9000", "a:1", "[::1]:2", "b:9000",
			"c:3"},
		"tcp://a?secure&skip_verify&tls_server_name=x&compress=zstd":    {"a:9440"},
		"https://a,b?read_timeout=1m&conn_max_lifetime=1h&compress=lz4": {"a:8443", "b:8443"},
		"http://a?max_idle_conns=0&http_proxy=http://proxy:3128":        {"proxy:3128"},
	} {
		t.Setenv("NO_PROXY", "*")
		var dialed []string
		c := connect(t, url, client.WithDialer(func(_ context.Context, _, address string) (net.Conn, error) {
			dialed = append(dialed, address)
			return nil, io.ErrClosedPipe
		}))
		require.ErrorIs(t, c.Ping(t.Context()), io.ErrClosedPipe)
		assert.Equal(t, want, dialed)
	}

	f := newFixture(t, "http",
		"username=ann&password=p%40ss&database=db&client_info_product=app/1&max_open_conns=3&limit=5")
	c := f.connect()
	requireRows(t, c)
	q := f.last("SELECT n")
	assert.Equal(t, []string{"ann", "p@ss", "db", "app/1 charrow", "5"},
		[]string{q.User, q.Password, q.Database, q.Header.Get("User-Agent"), q.Settings["limit"]})
	assert.Equal(t, 3, c.Stats().MaxConnections)
}

func TestNoOptionIsIgnored(t *testing.T) {
	f := newFixture(t, "clickhouse", "")
	c := f.connect()
	batch := testkit.Batch(testkit.Array(t, arrow.PrimitiveTypes.Uint8, "[7]"), false)
	with := client.WithNative
	for want, option := range map[string]client.Option{
		"WithTLS": client.WithTLS(&tls.Config{}), "WithCompression": client.WithCompression(true),
		"WithDialTimeout": client.WithDialTimeout(1), "WithMaxConnections": client.WithMaxConnections(1),
		"WithHeader": client.WithHeader("X-Team", "a"), "WithFlushSize": client.WithFlushSize(1, 1),
		"WithDeduplicationToken": client.WithDeduplicationToken("t"), "WithRevision": with(native.WithRevision(1)),
		"WithFrames": with(native.WithFrames(native.LZ4)), "WithNullAsEmpty": with(native.WithNullAsEmpty()),
		"WithQueryID": client.WithSetting("query_id", "x"), "id of a query": client.WithQueryID(""),
		"name of an external": client.WithExternalTable("a b", batch), "no batch": client.WithExternalTable("a"),
	} {
		require.ErrorContains(t, c.Exec(t.Context(), "SELECT 1", option), want)
	}
	for want, option := range map[string]client.Option{
		"WithParameter": client.WithParameter("a", "1"), "WithRetries": client.WithRetries(1),
		"WithStructure": with(native.WithStructure(testkit.Structure(t, "c Int8"))),
		"WithZeroCopy":  with(native.WithZeroCopy()),
	} {
		_, err := c.Insert(t.Context(), "t", readerOf(t, batch), option)
		require.ErrorContains(t, err, want)
	}
	_, err := c.NewInserter(t.Context(), "t", client.WithSetting("insert_deduplication_token", "x"))
	require.ErrorContains(t, err, "token of its own")
	_, err = c.Describe(t.Context(), "t", client.WithTotals(func(arrow.RecordBatch) {}))
	require.ErrorContains(t, err, "WithTotals")
	assert.Empty(t, f.seen(""))

	for want, options := range map[string][]client.Option{
		"WithQueryID cannot be given to New": {client.WithQueryID("x")},
		"WithBinaryTypes":                    {with(native.WithBinaryTypes())},
		"not both":                           {client.WithBearerToken("t"), client.WithUser("ann")},
		"a header logs in":                   {client.WithHeader("authorization", "x"), client.WithUser("ann")},
		"client's own":                       {client.WithHeader("Accept-Encoding", "gzip")},
		"its own connections": {client.WithRoundTripper(http.DefaultTransport),
			client.WithTLS(&tls.Config{})},
	} {
		_, err := client.New("http://host", options...)
		require.ErrorContains(t, err, want)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestBehindAGateway(t *testing.T) {
	f := newFixture(t, "http", "")
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		if r.URL.Path != "/data/ch" || r.Header.Get("X-Team") != "a" {
			http.NotFound(w, r)
			return
		}
		f.ServeHTTP(w, r)
	}))
	defer gateway.Close()
	var trips atomic.Int64
	counting := roundTripper(func(r *http.Request) (*http.Response, error) {
		trips.Add(1)
		return gateway.Client().Transport.RoundTrip(r)
	})
	team := client.WithHeader("x-team", "a")
	requireRows(t, connect(t, gateway.URL, client.WithHTTPPath("/data/ch"), team, client.WithRoundTripper(counting)))
	assert.Positive(t, trips.Load())
	requireRows(t, connect(t, gateway.URL+"?http_path=data/ch&skip_verify=1", team,
		client.WithHeader("Authorization", "Key k")))
	assert.Equal(t, "Key k", f.last("SELECT n").Header.Get("Authorization"))

	err := connect(t, gateway.URL+"?skip_verify=1").Ping(t.Context())
	var status *client.StatusError
	require.ErrorAs(t, err, &status)
	assert.Equal(t, http.StatusNotFound, status.Status)
	assert.False(t, client.Retryable(err))

	err = connect(t, gateway.URL).Ping(t.Context())
	require.ErrorContains(t, err, "certificate")
	assert.False(t, client.Retryable(err))
}

func TestWhatIsNotACurrentServer(t *testing.T) {
	f := newFixture(t, "http", "")
	for want, handler := range map[string]http.HandlerFunc{
		"a proxy drops keys": func(w http.ResponseWriter, r *http.Request) {
			r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "client_protocol_version", "dropped", 1)
			f.ServeHTTP(w, r)
		},
		"too old": func(w http.ResponseWriter, _ *http.Request) { // as 18.16 answers
			http.Error(w, "Code: 115, e.displayText() = DB::Exception: Unknown setting client_protocol_version, "+
				"e.what() = DB::Exception", http.StatusNotFound)
		},
		"an HTML page": func(w http.ResponseWriter, _ *http.Request) {
			_,
				_ = io.WriteString(w, "<html>Log in</html>")
		},
		"status 503": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	} {
		server := httptest.NewServer(handler)
		defer server.Close()
		err := connect(t, server.URL).Exec(t.Context(), "SELECT 1")
		require.ErrorContains(t, err, want)
		assert.Equal(t, want == "status 503", client.Retryable(err))
	}

	old := listen(t, func(conn net.Conn) { // the greeting of 18.16
		type text = testkit.Text
		_, _ = conn.Write(testkit.Bytes("00", text("ClickHouse"), "12 10 8ca903", text("UTC"), text("old"), "01"))
		_, _ = io.Copy(io.Discard, conn)
	})
	require.ErrorContains(t, connect(t, "clickhouse://"+old).Ping(t.Context()), "ClickHouse 18.16, which is too old")

	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	for _, scheme := range []string{"http", "clickhouse", "clickhouses"} {
		err := connect(t, scheme+"://"+silent, client.WithDialTimeout(20*time.Millisecond)).Ping(t.Context())
		require.ErrorContains(t, err, "no answer in 20ms")
		require.NotErrorIs(t, err, context.DeadlineExceeded)
	}
}

func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}
