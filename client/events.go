package client

import (
	"log/slog"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// LogEntry is a line of the server's log.
type LogEntry struct {
	Time         time.Time
	Level        slog.Level // ClickHouse's trace and test are below slog.LevelDebug
	Host, Source string
	Text         string
}

// ProfileEvent is a change of one of the server's counters, or the value of one of its gauges, such as memory in use.
type ProfileEvent struct {
	Host, Name string
	Value      int64
	Gauge      bool
}

// WithLogs calls receive with each line that the server logs for a statement, from a level such as "warning",
// "information", "debug" or "trace". It needs the TCP protocol. By default no lines are asked for.
func WithLogs(level string, receive func(LogEntry)) Option {
	return func(r *request) { r.settings["send_logs_level"], r.logs = level, receive }
}

// WithProfileEvents calls receive with the server's counters, as a statement goes. It needs the TCP protocol.
// By default they are dropped.
func WithProfileEvents(receive func(ProfileEvent)) Option {
	return func(r *request) { r.events = receive }
}

// WithTotals calls receive with the row of a query WITH TOTALS, after its other rows have been read.
// The batch lasts until receive returns, unless it is retained. It needs the TCP protocol. By default it is dropped.
func WithTotals(receive func(arrow.RecordBatch)) Option {
	return option("WithTotals", asDefault|inQuery, func(r *request) { r.totals = receive })
}

// WithExtremes is [WithTotals] for the two rows of each column's minimum and maximum, which it asks the server for.
func WithExtremes(receive func(arrow.RecordBatch)) Option {
	return option("WithExtremes", asDefault|inQuery, func(r *request) {
		r.settings["extremes"], r.extremes = "1", receive
	})
}

// cells is a batch of the server's own, with strings as bytes, and times and enums as their numbers.
type cells struct{ arrow.RecordBatch }

func (c cells) text(name string, row int) string {
	at := c.Schema().FieldIndices(name)
	if len(at) == 0 {
		return ""
	}
	if values, ok := c.Column(at[0]).(*array.Binary); ok {
		return string(values.Value(row))
	}
	return c.Column(at[0]).ValueStr(row)
}

func (c cells) number(name string, row int) int64 {
	n, _ := strconv.ParseInt(c.text(name, row), 10, 64)
	return n
}

// logLevels are by ClickHouse's priorities: fatal, critical, error, warning, notice, information, debug, trace, test.
var logLevels = map[int64]slog.Level{
	1: slog.LevelError + 4, 2: slog.LevelError + 2, 3: slog.LevelError, 4: slog.LevelWarn, 5: slog.LevelInfo + 2,
	6: slog.LevelInfo, 7: slog.LevelDebug, 8: slog.LevelDebug - 4, 9: slog.LevelDebug - 8,
}

func (r *request) receiveLogs(batch arrow.RecordBatch) {
	c := cells{batch}
	for i := range int(batch.NumRows()) {
		r.logs(LogEntry{
			Time:  time.Unix(c.number("event_time", i), 1000*c.number("event_time_microseconds", i)),
			Level: logLevels[c.number("priority", i)],
			Host:  c.text("host_name", i), Source: c.text("source", i), Text: c.text("text", i),
		})
	}
}

func (r *request) receiveEvents(batch arrow.RecordBatch) {
	const gauge = 2
	c := cells{batch}
	for i := range int(batch.NumRows()) {
		if c.number("thread_id", i) == 0 { // the sum over the threads, which older servers list too
			r.events(ProfileEvent{
				Host: c.text("host_name", i), Name: c.text("name", i),
				Value: c.number("value", i), Gauge: c.number("type", i) == gauge,
			})
		}
	}
}
