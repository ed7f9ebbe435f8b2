package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/native"
)

// Option configures a Client, or one query or insert.
type Option func(*request)

// request is one statement with its options.
type request struct {
	connection           // read by New only
	sql, id              string
	settings, parameters map[string]string
	progress             func(Progress)
	format               []native.Option
	notify               func(string)
	binaryTypes          bool // the server sends types in their binary encoding
	describing           bool // the request is our own
}

type connection struct {
	user, password, database string
	tls                      *tls.Config
	compress                 *bool
	dialTimeout              time.Duration
}

// reservedKeys mean something else in the URL of an HTTP request.
var reservedKeys = []string{
	"query", "query_id", "database", "user", "password", "compress", "decompress", "default_format", "client_protocol_version",
}

// formatSettings would change the bytes in a way that the reader is not told of.
var formatSettings = []string{"output_format_native_encode_types_in_binary_format", "input_format_native_decode_types_in_binary_format"}

func (r *request) check() error {
	if r.sql == "" {
		return errors.New("the query is empty")
	}
	for name := range r.settings {
		if name == "" || strings.HasPrefix(name, "param_") || slices.Contains(reservedKeys, name) || slices.Contains(formatSettings, name) {
			return fmt.Errorf("%q cannot be given as a setting", name)
		}
	}
	return nil
}

// config returns the options of the format, with what the protocol decides on top.
func (r *request) config(zone string, revision int) (*stream.Config, error) {
	c := &stream.Config{}
	c.Mapping.Zone = zone
	for _, option := range r.format {
		option(c)
	}
	c.Revision, c.Frames, c.Layout.BinaryTypes = revision, 0, r.binaryTypes
	return c, c.Finish()
}

// WithUser sets the user, in New. The default is "default".
func WithUser(name string) Option { return func(r *request) { r.user = name } }

// WithPassword sets the user's password, in New.
func WithPassword(password string) Option { return func(r *request) { r.password = password } }

// WithDatabase sets the database of names that have none, in New. The default is the user's.
func WithDatabase(name string) Option { return func(r *request) { r.database = name } }

// WithTLS sets the authorities and client certificates, in New, and turns TLS on.
// The default for a secure URL is to verify the server with the system's authorities.
func WithTLS(config *tls.Config) Option { return func(r *request) { r.tls = config } }

// WithCompression says, in New, whether blocks travel compressed with LZ4. By default they do, unless the server is on this machine.
func WithCompression(on bool) Option { return func(r *request) { r.compress = &on } }

// WithDialTimeout bounds connecting and logging in, in New. The default is 5 seconds. A query itself has no time limit but its context's.
func WithDialTimeout(d time.Duration) Option { return func(r *request) { r.dialTimeout = d } }

// WithSetting sets one of ClickHouse's settings.
func WithSetting(name, value string) Option { return func(r *request) { r.settings[name] = value } }

var parameterEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`)

// WithParameter fills {name:Type} in a query with text that the server parses as that type:
// 42, 2024-01-31, [1, 2] or ['it\'s']. A String gets the text as it is.
func WithParameter(name, text string) Option {
	return func(r *request) {
		if r.parameters[name] = text; !isCompound(r.sql, name) {
			r.parameters[name] = parameterEscaper.Replace(text)
		}
	}
}

// isCompound reports whether a parameter is a literal, which has escapes of its own.
func isCompound(sql, name string) bool {
	compact := strings.Join(strings.Fields(sql), "")
	return slices.ContainsFunc([]string{"Array", "Map", "Tuple"}, func(kind string) bool { return strings.Contains(compact, "{"+name+":"+kind+"(") })
}

// WithNullParameter fills {name:Nullable(Type)} in a query with NULL.
func WithNullParameter(name string) Option { return func(r *request) { r.parameters[name] = `\N` } }

// Progress is how much the server has read for a query so far.
type Progress struct {
	Rows, Bytes uint64
	TotalRows   uint64 // the server's estimate, or 0
}

// WithProgress calls report as the query goes, from the goroutine that reads it.
// Over HTTP that is once, with the state when the first rows are sent.
func WithProgress(report func(Progress)) Option { return func(r *request) { r.progress = report } }

// WithNative passes options on to the reader or writer of the blocks, such as
// [native.WithOverrides], [native.WithReuse] or [native.WithNullAsEmpty].
func WithNative(options ...native.Option) Option {
	return func(r *request) { r.format = append(r.format, options...) }
}

// WithComputedColumnsSkipped lets an insert leave out the columns that the table
// computes itself (MATERIALIZED and ALIAS), and calls notify with the name of each.
// By default such a column is an error.
func WithComputedColumnsSkipped(notify func(column string)) Option {
	return func(r *request) { r.notify = notify }
}
