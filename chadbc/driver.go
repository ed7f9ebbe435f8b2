// Package chadbc is a ClickHouse driver for ADBC, Arrow's standard interface to databases, in pure Go.
//
//	db, err := chadbc.NewDriver(nil).NewDatabase(map[string]string{adbc.OptionKeyURI: "clickhouse://localhost"})
//
// It is built on package client, whose URLs, types and guarantees it has. A connection is a session,
// ClickHouse's databases are ADBC's schemas, and there is one catalog, whose name is empty.
// For database/sql, give the driver to ADBC's package sqldriver. docs/adbc.md is the manual.
package chadbc

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/native"
)

// The options of a statement, beside the standard ones for ingest.
const (
	// OptionKeyIngestEngine is the SQL after "ENGINE =" for a table that an ingest creates.
	// The default is "MergeTree ORDER BY tuple()", or "Memory" for a temporary table.
	OptionKeyIngestEngine = "chadbc.ingest.engine"
	// OptionPrefixSetting is followed by the name of one of ClickHouse's settings. By default none is given.
	OptionPrefixSetting = "chadbc.setting."
	// OptionPrefixOverride is followed by the name of a column or of a type family, and its value is the form
	// that these take in a result, as in typemap.Override. By default each type has its default form.
	OptionPrefixOverride = "chadbc.as."
)

// NewDriver returns a driver whose results take their memory from mem, or from Go's heap if that is nil.
// The options go to [client.New], for what a URL cannot say, such as certificates or a dialer.
//
// Its databases take adbc.OptionKeyURI, which is required, adbc.OptionKeyUsername and adbc.OptionKeyPassword.
func NewDriver(mem memory.Allocator, options ...client.Option) adbc.Driver {
	if mem == nil {
		return &chDriver{memory.DefaultAllocator, slices.Clone(options)}
	}
	return &chDriver{mem, append([]client.Option{client.WithNative(native.WithAllocator(mem))}, options...)}
}

type chDriver struct {
	mem     memory.Allocator
	options []client.Option
}

func (d *chDriver) NewDatabase(options map[string]string) (adbc.Database, error) {
	db := &database{driver: d, forSQL: calledBySQLDriver(), values: map[string]string{}}
	db.typedOptions = typedOptions{db}
	if db.forSQL {
		if err := checkForSQL(options); err != nil {
			return nil, err
		}
	}
	if err := db.SetOptions(options); err != nil {
		return nil, err
	}
	return db, nil
}

// database is a client, and the options that made it.
type database struct {
	typedOptions
	driver *chDriver
	forSQL bool // its user is database/sql

	mutex  sync.Mutex
	values map[string]string
	client *client.Client // nil until there is a URI
	closed bool
}

// SetOptions applies to the connections that are opened later. With an error, nothing changes.
func (db *database) SetOptions(options map[string]string) error {
	db.mutex.Lock()
	defer db.mutex.Unlock()
	for key := range options {
		if key != adbc.OptionKeyURI && key != adbc.OptionKeyUsername && key != adbc.OptionKeyPassword {
			// The key is not shown, as it may be a piece of a password: sqldriver splits its string at semicolons.
			return errorf(adbc.StatusNotImplemented, "a database has only the options %s, %s and %s",
				adbc.OptionKeyURI, adbc.OptionKeyUsername, adbc.OptionKeyPassword)
		}
	}
	values := maps.Clone(db.values)
	maps.Copy(values, options)
	if uri, given := values[adbc.OptionKeyURI]; given {
		c, err := client.New(uri, db.clientOptions(values)...)
		if err != nil {
			return withStatus(adbc.StatusInvalidArgument, err)
		}
		db.client = c // the last one has no idle connections to close, as a session takes its own with it
	}
	db.values = values
	return nil
}

func (db *database) clientOptions(values map[string]string) []client.Option {
	var options []client.Option
	if db.forSQL {
		options = append(options, client.WithNative(native.WithOverrides(sqlForms...)))
		// The idle connections of database/sql keep their sessions, so a wait for one might never end.
		options = append(options, client.WithMaxConnections(math.MaxInt32))
	}
	options = append(options, db.driver.options...)
	if user, given := values[adbc.OptionKeyUsername]; given {
		options = append(options, client.WithUser(user))
	}
	if password, given := values[adbc.OptionKeyPassword]; given {
		options = append(options, client.WithPassword(password))
	}
	return options
}

func (db *database) SetOption(key, value string) error {
	return db.SetOptions(map[string]string{key: value})
}

// GetOption does not give away the password, nor the URI that may hold it.
func (db *database) GetOption(key string) (string, error) {
	db.mutex.Lock()
	defer db.mutex.Unlock()
	if user, given := db.values[key]; given && key == adbc.OptionKeyUsername {
		return user, nil
	}
	return "", unreadableOption(key)
}

func (db *database) Open(ctx context.Context) (adbc.Connection, error) {
	db.mutex.Lock()
	c := &connection{client: db.client, mem: db.driver.mem, forSQL: db.forSQL}
	closed := db.closed
	db.mutex.Unlock()
	if closed {
		return nil, errorf(adbc.StatusInvalidState, "the database is closed")
	}
	if c.client == nil {
		return nil, errorf(adbc.StatusInvalidState, "the option %s is not set", adbc.OptionKeyURI)
	}
	c.typedOptions = typedOptions{c}
	s, err := c.acquire(ctx)
	if err != nil {
		return nil, describe(err)
	}
	c.release(s)
	return c, nil
}

// Close leaves the open connections to their owners.
func (db *database) Close() error {
	db.mutex.Lock()
	defer db.mutex.Unlock()
	db.closed = true
	if db.client == nil {
		return nil
	}
	return describe(db.client.Close())
}
