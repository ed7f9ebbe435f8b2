package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

type httpTransport struct {
	*endpoint
	client *http.Client
}

func newHTTP(e *endpoint) *httpTransport {
	return &httpTransport{e, &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: e.dialer().DialContext, TLSClientConfig: e.tls, TLSHandshakeTimeout: e.dialTimeout,
			DisableCompression: true, MaxIdleConnsPerHost: maxIdle, WriteBufferSize: 64 << 10,
			IdleConnTimeout: 2 * time.Second, // before the server closes it under a request
		},
		// A redirect would carry the login, or repeat an insert, somewhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (t *httpTransport) close() { t.client.CloseIdleConnections() }

// post returns a response only if it does not report an error.
func (t *httpTransport) post(ctx context.Context, r *request, keys url.Values, body io.Reader) (*http.Response, error) {
	keys.Set("query_id", r.id)
	if t.database != "" {
		keys.Set("database", t.database)
	}
	for name, value := range r.settings {
		keys.Set(name, value)
	}
	for name, value := range r.parameters {
		keys.Set("param_"+name, value)
	}
	target := url.URL{Scheme: "http", Host: t.address(), Path: "/", RawQuery: keys.Encode()}
	if t.secure {
		target.Scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), body)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(t.user, t.password)
	request.Header.Set("User-Agent", clientName)
	response, err := t.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", t.address(), failure.Err)
	}
	if response.StatusCode != http.StatusOK || response.Header.Get("X-ClickHouse-Exception-Code") != "" {
		defer response.Body.Close()
		return nil, t.refusal(response)
	}
	return response, nil
}

var exceptionPattern = regexp.MustCompile(`(?s)Code: (\d+)\. (?:DB::\w*Exception: )?(.*)`)

// refusal reads the error in a response. Rows may come before it, and it may be in frames.
func (t *httpTransport) refusal(response *http.Response) error {
	const longest = 16 << 20
	body, _ := io.ReadAll(io.LimitReader(response.Body, longest)) // whatever arrived helps
	if unpacked, _ := io.ReadAll(io.LimitReader(wire.NewFrameReader(wire.NewBytesInput(body), longest), longest)); len(unpacked) > 0 {
		body = unpacked
	}
	if code := response.Header.Get("X-ClickHouse-Exception-Code"); code != "" {
		if _, _, message := wire.CutTrailer(body); message != "" {
			body = []byte(message)
		}
		exception := t.parseException(string(body[max(0, bytes.LastIndex(body, []byte("\x00"))):]), "Code: "+code+".")
		exception.Code, _ = strconv.Atoi(code)
		return exception
	}
	return &StatusError{response.StatusCode, t.redact(wire.Printable(string(body[:min(len(body), 500)])))}
}

func (t *httpTransport) parseException(text, start string) *Exception {
	text = text[max(0, strings.Index(text, start)):]
	parts := exceptionPattern.FindStringSubmatch(text)
	if parts == nil {
		return t.newException(0, text[max(0, len(text)-1000):])
	}
	code, _ := strconv.Atoi(parts[1])
	return t.newException(code, parts[2])
}

// StatusError is an HTTP response that is not ClickHouse's own, such as a proxy's or a redirect, which is never followed.
type StatusError struct {
	Status int
	Body   string // its start
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("HTTP status %d %s: %s", e.Status, http.StatusText(e.Status), e.Body)
}

// killTime bounds the wait for the server to take a KILL QUERY.
const killTime = 5 * time.Second

// kill stops a query, which a closed connection does only once it writes.
func (t *httpTransport) kill(id string) {
	ctx, cancel := context.WithTimeout(context.Background(), killTime)
	defer cancel()
	sql := "KILL QUERY WHERE query_id = " + sqltext.String(id) + " ASYNC"
	if response, err := t.post(ctx, &request{}, url.Values{}, strings.NewReader(sql)); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}

// watch kills the query when ctx ends. The function that it returns does so too, after any error but the server's own.
func (t *httpTransport) watch(ctx context.Context, r *request) (finish func(error) error) {
	kill := sync.OnceFunc(func() { t.kill(r.id) })
	stop := context.AfterFunc(ctx, kill)
	return func(err error) error {
		stop()
		err = explain(ctx, err)
		_, refused := errors.AsType[*Exception](err)
		if _, misdirected := errors.AsType[*StatusError](err); err != nil && !refused && !misdirected && !isDialError(err) {
			kill()
		}
		return err
	}
}

func (t *httpTransport) query(ctx context.Context, r *request) (*column.Reader, error) {
	// The revision keeps the zones of DateTime columns, which files lose.
	keys := url.Values{"default_format": {"Native"}, "client_protocol_version": {strconv.Itoa(revision)}}
	if *t.compress {
		keys.Set("compress", "1")
	}
	finish := t.watch(ctx, r)
	response, err := t.post(ctx, r, keys, strings.NewReader(r.sql))
	if err != nil {
		return nil, finish(err)
	}
	end := func(err error) error {
		_ = response.Body.Close()
		return finish(err)
	}
	format := response.Header.Get("X-ClickHouse-Format")
	if format != "" && format != "Native" && format != "Null" {
		return nil, end(fmt.Errorf("the query asks for the format %.40q; remove its FORMAT clause", format))
	}
	r.progress(summaryOf(response))
	config, err := r.config(response.Header.Get("X-ClickHouse-Timezone"), revision)
	if err != nil {
		return nil, end(err)
	}

	var body io.Reader = response.Body
	if *t.compress { // the trailer is inside the frames
		body = wire.NewFrameReader(wire.NewInput(body), config.Layout.Limits.FrameSize)
	}
	in := wire.NewInput(t.untilTrailer(body, response.Header))
	if empty, err := in.AtEnd(); err != nil {
		return nil, end(stream.Truncated(err))
	} else if empty && (format != "Native" || r.describing) {
		return noColumns(), end(nil)
	} else if empty {
		_ = end(nil)
		return t.emptyResult(ctx, r, config)
	}
	return readBlocks(config.NewBlocks(config.NewRawSource(in)), end)
}

func summaryOf(response *http.Response) Progress {
	var summary struct {
		Rows      uint64 `json:"read_rows,string"`
		Bytes     uint64 `json:"read_bytes,string"`
		TotalRows uint64 `json:"total_rows_to_read,string"`
	}
	_ = json.Unmarshal([]byte(response.Header.Get("X-ClickHouse-Summary")), &summary) // it is optional
	return Progress(summary)
}

// emptyResult asks for the columns of a result without rows, which is no bytes in Native.
func (t *httpTransport) emptyResult(ctx context.Context, r *request, config *stream.Config) (*column.Reader, error) {
	again := &request{sql: "DESCRIBE (" + r.sql + "\n)", id: r.id + "-types", settings: r.settings, parameters: r.parameters}
	again.binaryTypes = r.binaryTypes
	described, _, err := describe(ctx, t, again)
	var columns []typemap.Column
	for _, c := range described {
		columns = append(columns, c.Column)
	}
	if _, refused := errors.AsType[*Exception](err); refused { // SHOW and the like
		again.sql = r.sql
		columns, err = t.header(ctx, again, config)
	}
	if err != nil {
		return nil, fmt.Errorf("the result has no rows, and asking for its columns failed: %w", err)
	}
	var schema *arrow.Schema
	if schema, err = config.Mapping.Schema(columns); err != nil {
		return nil, err
	}
	return column.NewReader(schema, nil, nil), nil
}

// readingStatement matches what can be run again without changing anything.
var readingStatement = regexp.MustCompile(`(?i)^\s*(SHOW|EXPLAIN|DESC|SELECT|WITH)`)

func (t *httpTransport) header(ctx context.Context, r *request, config *stream.Config) ([]typemap.Column, error) {
	if !readingStatement.MatchString(r.sql) {
		return nil, nil
	}
	response, err := t.post(ctx, r, url.Values{"default_format": {"RowBinaryWithNamesAndTypes"}}, strings.NewReader(r.sql))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return config.NewRawSource(wire.NewInput(response.Body)).Header(true, false)
}

func (t *httpTransport) insert(ctx context.Context, r *request, write func(openSink) error) error {
	// What we send has the table's types. If the table has changed meanwhile, these keep the server from converting silently.
	keys := url.Values{"input_format_native_allow_types_conversion": {"0"}, "input_format_skip_unknown_fields": {"0"}, "input_format_null_as_default": {"0"}}
	if *t.compress {
		keys.Set("decompress", "1")
	}
	body, pipe := io.Pipe()
	finish := t.watch(ctx, r)
	responded := make(chan error)
	go func() {
		response, err := t.post(ctx, r, keys, body)
		if err == nil {
			_, err = io.Copy(io.Discard, t.untilTrailer(response.Body, response.Header))
			_ = response.Body.Close()
		}
		body.CloseWithError(errResponded)
		responded <- err
	}()
	err := write(func(schema *arrow.Schema, target []typemap.Column) (*blockSink, error) {
		sink, err := r.newSink(pipe, schema, target, 0, *t.compress)
		if err == nil {
			sink.Buffer = append(sink.Buffer, r.sql+" FORMAT Native\n"...)
		}
		return &blockSink{sink, sink.WriteBlock}, err
	})
	// A body that ends in an error is cut off, and not taken for the end of the rows.
	pipe.CloseWithError(err)
	if answer := <-responded; err == nil || errors.Is(err, errResponded) || errors.Is(err, io.ErrClosedPipe) {
		err = cmp.Or(answer, err)
	}
	return finish(err)
}

var errResponded = errors.New("the server answered before it had all rows")
