package fakeserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ch-arrow/charrow/internal/wire"
)

const tag = "abcdefghijklmnop"

// protocolKeys are the keys of a URL that are not settings.
var protocolKeys = []string{
	"query_id", "database", "compress", "decompress", "default_format", "client_protocol_version",
}

// ServeHTTP is the HTTP side, for tests that put something of their own in front.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/ping") {
		_, _ = io.WriteString(w, "Ok.\n")
		return
	}
	q, rows, err := readRequest(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var cancel context.CancelFunc
	q.Context, cancel = context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.t.Context(), cancel)()
	answer := s.respond(q)
	if answer.Insert != nil && answer.Err == nil {
		answer.Native, answer.Err = nil, answer.Insert(rows)
	}
	frames := wire.Method(0)
	if r.URL.Query().Has("compress") {
		frames = wire.LZ4
	}
	blocks := s.blocksOf(answer.Native, frames)
	exception, failed := errors.AsType[*Exception](answer.Err)
	if failed && len(blocks) < 2 {
		w.Header().Set("X-ClickHouse-Exception-Code", strconv.Itoa(exception.Code))
		http.Error(w, exception.Error(), http.StatusInternalServerError)
		return
	}
	if !s.Untagged {
		w.Header().Set("X-ClickHouse-Exception-Tag", tag)
	}
	if len(blocks) > 0 {
		w.Header().Set("X-ClickHouse-Format", r.URL.Query().Get("default_format"))
		w.Header().Set("X-ClickHouse-Timezone", "UTC")
		w.Header().Set("X-ClickHouse-Summary", `{"read_rows":"1","written_rows":"2"}`)
		body := bytes.Join(blocks[1:], nil)
		if !r.URL.Query().Has("client_protocol_version") {
			body = answer.Native
		}
		_, _ = w.Write(body)
		_ = http.NewResponseController(w).Flush()
	}
	answer.hold(q.Context)
	if failed {
		_, _ = w.Write(s.trailer(exception, frames != 0))
		_ = http.NewResponseController(w).Flush()
	}
	if answer.Err != nil && (!failed || !s.Untagged) {
		panic(http.ErrAbortHandler) // net/http's way to close a connection without the last chunk
	}
}

func (s *Server) trailer(e *Exception, framed bool) []byte {
	text := []byte(e.Error())
	if !s.Untagged {
		text = fmt.Appendf(nil, "%s%s\r\n%s%d %s%s", wire.TrailerMark, tag, text, len(text), tag, wire.TrailerMark)
	}
	if framed {
		return wire.AppendFrames(nil, text, wire.LZ4)
	}
	return text
}

func readRequest(r *http.Request) (q *Query, rows []byte, err error) {
	keys := r.URL.Query()
	q = &Query{
		ID: keys.Get("query_id"), Database: keys.Get("database"), Header: r.Header,
		Settings: map[string]string{}, Parameters: map[string]string{}, External: map[string][]byte{},
	}
	q.User, q.Password, _ = r.BasicAuth()
	if parts := strings.Split(r.Header.Get("Traceparent"), "-"); len(parts) == 4 {
		q.TraceID = parts[1]
	}
	for key := range keys {
		if name, is := strings.CutPrefix(key, "param_"); is {
			q.Parameters[name] = keys.Get(key)
		} else if !slices.Contains(protocolKeys, key) {
			q.Settings[key] = keys.Get(key)
		}
	}
	if form, err := r.MultipartReader(); err == nil {
		for {
			part, err := form.NextPart()
			if errors.Is(err, io.EOF) {
				q.SQL = string(q.External["query"])
				delete(q.External, "query")
				return q, nil, nil
			}
			if err == nil {
				q.External[part.FormName()], err = io.ReadAll(part)
			}
			if err != nil {
				return nil, nil, err
			}
		}
	}
	var src io.Reader = r.Body
	if keys.Has("decompress") {
		src = wire.NewFrameReader(wire.NewInput(src), wire.DefaultLimits.FrameSize)
	}
	body, err := io.ReadAll(src)
	sql, rows, _ := bytes.Cut(body, []byte(" FORMAT Native\n"))
	q.SQL = string(sql)
	return q, rows, err
}
