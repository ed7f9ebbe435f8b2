package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

type serverFlags struct {
	url, host, port, user, password, database string
	secure                                    bool
	authority, certificate, privateKey        string

	selection export.Selection
	queryFile string

	create          bool
	engine, orderBy string
}

func (a *app) connectionFlags(command *cobra.Command) {
	flags, s := command.Flags(), &a.server
	flags.StringVar(&s.url, "url", "", "the server: http://host:8123, https://host:8443, clickhouse://host:9000 or clickhouses://host:9440")
	flags.StringVar(&s.host, "host", "", "the server, over TCP (default $CLICKHOUSE_HOST, or localhost)")
	flags.StringVar(&s.port, "port", "", "its TCP port, not its HTTP one (default 9000, or 9440 with --secure)")
	flags.StringVarP(&s.user, "user", "u", "", `the user (default $CLICKHOUSE_USER, or "default")`)
	flags.StringVar(&s.password, "password", "", "the password; prefer $CLICKHOUSE_PASSWORD, which other users cannot see")
	flags.StringVarP(&s.database, "database", "d", "", "the database of names that have none")
	flags.BoolVar(&s.secure, "secure", false, "use TLS")
	flags.StringVar(&s.authority, "ca-cert", "", "a PEM `file` of the authorities to verify the server with")
	flags.StringVar(&s.certificate, "client-cert", "", "a PEM `file` with a client certificate")
	flags.StringVar(&s.privateKey, "client-key", "", "a PEM `file` with its key (default the certificate's file)")
	flags.Var(pairs(&s.selection.Settings), "setting", "a ClickHouse setting; may be repeated")
	flags.StringVar(&s.selection.Table, "table", "", "a table, spelled as in SQL")
}

func (a *app) selectionFlags(command *cobra.Command) {
	flags, s := command.Flags(), &a.server.selection
	flags.StringSliceVar(&s.Columns, "columns", nil, "the table's `columns` to read (default all that are stored)")
	flags.StringVar(&s.Where, "where", "", "a condition on the table's rows")
	flags.BoolVar(&s.Final, "final", false, "read the table with FINAL")
	flags.StringVarP(&s.Query, "query", "q", "", "a query")
	flags.StringVar(&a.server.queryFile, "query-file", "", "a `file` with a query, or \"-\"")
	flags.Var(pairs(&s.Parameters), "param", "the value of {name:Type} in the query or condition; may be repeated")
}

func (a *app) loadFlags(command *cobra.Command) {
	flags, s := command.Flags(), &a.server
	flags.BoolVar(&s.create, "create", false, "create the table, with the input's types")
	flags.StringVar(&s.engine, "engine", "", "the engine of the new table (default MergeTree)")
	flags.StringVar(&s.orderBy, "order-by", "", "the sorting key of the new table (default none)")
	flags.BoolVar(&a.read.Config.NullAsEmpty, "null-as-empty", false, "insert a NULL list, map or struct as an empty one")
}

// readsServer reports whether the rows come from a server, and refuses flags that contradict each other.
func (s *serverFlags) readsServer(args []string) (bool, error) {
	selection := &s.selection
	sources := 0
	for _, given := range []bool{selection.Query != "", s.queryFile != "", selection.Table != "", len(args) > 0} {
		if given {
			sources++
		}
	}
	reads := sources == 1 && len(args) == 0
	switch {
	case sources > 1:
		return false, misusef("give only one of input files, --query, --query-file and --table")
	case selection.Table == "" && (selection.Columns != nil || selection.Where != "" || selection.Final):
		return false, misusef("--columns, --where and --final need --table")
	case !reads && (s.url != "" || s.host != "" || len(selection.Parameters) > 0):
		return false, misusef("to read from a server, give --query or --table; to write to one, use ch2parquet load")
	}
	return reads, nil
}

func (s *serverFlags) connect() (*client.Client, error) {
	location := s.url
	if location == "" {
		location = "clickhouse://" + net.JoinHostPort(strings.Trim(cmp.Or(s.host, os.Getenv("CLICKHOUSE_HOST"), "localhost"), "[]"), s.port)
	} else if s.host != "" || s.port != "" {
		return nil, misusef("give --url, or --host and --port, not both")
	}
	user, password := os.Getenv("CLICKHOUSE_USER"), os.Getenv("CLICKHOUSE_PASSWORD")
	if u, err := url.Parse(location); err == nil { // the URL's own come before the environment's
		if keys := u.Query(); u.User.Username() != "" || keys.Has("user") || keys.Has("username") {
			user = ""
		}
		if _, given := u.User.Password(); given || u.Query().Has("password") {
			password = ""
		}
	}
	var options []client.Option
	for _, choice := range []struct {
		value string
		with  func(string) client.Option
	}{{cmp.Or(s.user, user), client.WithUser}, {cmp.Or(s.password, password), client.WithPassword}, {s.database, client.WithDatabase}} {
		if choice.value != "" {
			options = append(options, choice.with(choice.value))
		}
	}
	if s.secure || s.authority != "" || s.certificate != "" {
		config, err := s.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, client.WithTLS(config))
	}
	c, err := client.New(location, options...)
	if err != nil {
		return nil, misuse{err}
	}
	return c, nil
}

func (s *serverFlags) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if s.authority != "" {
		pem, err := os.ReadFile(s.authority)
		if config.RootCAs = x509.NewCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, cmp.Or(err, fmt.Errorf("%s holds no PEM certificate", s.authority))
		}
	}
	if s.certificate != "" {
		pair, err := tls.LoadX509KeyPair(s.certificate, cmp.Or(s.privateKey, s.certificate))
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (a *app) openServer(ctx context.Context) (*export.Source, error) {
	s := &a.server
	if s.queryFile != "" {
		var text []byte
		var err error
		if s.queryFile == "-" {
			text, err = io.ReadAll(a.stdin)
		} else {
			text, err = os.ReadFile(s.queryFile)
		}
		if err == nil { // Windows may save UTF-16, with a mark
			text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		}
		if s.selection.Query = string(text); err != nil {
			return nil, err
		}
	}
	c, err := s.connect()
	if err != nil {
		return nil, err
	}
	config := &a.read.Config
	if a.meter != nil {
		s.selection.Notify = a.meter.Notice
	}
	return export.NewSource(ctx, c, s.selection, []native.Option{
		native.WithReuse(), native.WithLimits(config.Layout.Limits),
		native.WithOverrides(config.Mapping.Defaults...), native.WithOverrides(config.Mapping.Overrides...),
	})
}

func (a *app) load(ctx context.Context, args []string) error {
	s := &a.server
	if s.selection.Table == "" {
		return misusef("name the table with --table")
	} else if !s.create && s.engine+s.orderBy != "" {
		return misusef("--engine and --order-by need --create")
	}
	c, err := s.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	a.planMemory()
	// The table's types may differ from the input's, so values must keep their meanings.
	a.read.Config.Mapping.Defaults = []typemap.Override{{Name: "type:String", Form: "bytes"}}
	src, err := a.openFiles(ctx, args)
	if err != nil {
		return err
	}
	defer src.Release()
	options := s.selection.Options()
	if s.create {
		if err := export.Create(ctx, c, s.selection.Table, src, s.engine, s.orderBy, options...); err != nil {
			return err
		}
	}
	options = append(options, client.WithComputedColumnsSkipped(func(name string) {
		a.meter.Notice(fmt.Sprintf("column %q is left out, as the table computes it", name))
	}))
	if a.read.Config.NullAsEmpty {
		options = append(options, client.WithNative(native.WithNullAsEmpty()))
	}
	counted := column.NewReader(src.Schema(), func() ([]arrow.RecordBatch, error) {
		if !src.Next() {
			return nil, src.Err()
		}
		a.meter.Rows.Add(src.RecordBatch().NumRows())
		src.RecordBatch().Retain()
		return []arrow.RecordBatch{src.RecordBatch()}, nil
	}, nil)
	defer counted.Release()
	_, err = c.Insert(ctx, s.selection.Table, counted, options...)
	return err
}
