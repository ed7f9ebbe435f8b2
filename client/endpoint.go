package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// endpoint is where a server is, and how to log in.
type endpoint struct {
	connection
	http, secure, skipVerify bool
	host, port               string
}

// parseURL never puts the URL into an error, as it may hold a password.
func parseURL(raw string) (*endpoint, []Option, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	var keys url.Values
	if err == nil {
		keys, err = url.ParseQuery(u.RawQuery)
	}
	// A password with / ? or # in it leaves its @ in a later part, and its start in the port.
	if err != nil || u.Hostname() == "" || u.Fragment != "" || u.User == nil && u.Port() != "" && strings.Contains(u.Path+u.RawQuery, "@") && !keys.Has("password") && !keys.Has("user") {
		return nil, nil, errors.New("the server's URL is not like http://host:8123 or clickhouse://user:password@host:9000/database; " +
			"percent-encode special characters in it")
	}
	e := &endpoint{host: u.Hostname(), port: u.Port()}
	switch u.Scheme {
	case "http", "https":
		e.http, e.secure = true, u.Scheme == "https"
	case "clickhouse", "tcp", "clickhouses":
		e.secure = u.Scheme == "clickhouses"
	default:
		return nil, nil, errors.New("the server's URL must start with http://, https://, clickhouse:// or clickhouses://")
	}
	e.user, e.database = u.User.Username(), strings.Trim(u.Path, "/")
	e.password, _ = u.User.Password()

	var settings []Option
	for key, values := range keys {
		value := values[len(values)-1]
		if known, err := e.setKey(key, value); err != nil {
			return nil, nil, fmt.Errorf("the key %s of the server's URL: %w", key, err)
		} else if !known {
			settings = append(settings, WithSetting(key, value))
		}
	}
	fromURL := e.connection
	return e, append(settings, func(r *request) { r.connection = fromURL }), nil
}

func (e *endpoint) setKey(key, value string) (known bool, err error) {
	switch key {
	case "user", "username":
		e.user = value
	case "password":
		e.password = value
	case "database":
		e.database = value
	case "secure":
		var secure bool
		secure, err = strconv.ParseBool(cmp.Or(value, "true"))
		e.secure = e.secure || secure
	case "skip_verify":
		e.skipVerify, err = strconv.ParseBool(cmp.Or(value, "true"))
	case "compress":
		on, notBool := strconv.ParseBool(value)
		on = on || notBool != nil && value != "none"
		e.compress = &on
	case "dial_timeout":
		e.dialTimeout, err = time.ParseDuration(value)
	default:
		return false, nil
	}
	return true, err
}

func (e *endpoint) finish(c *connection) {
	e.connection = *c
	e.user, e.dialTimeout = cmp.Or(e.user, "default"), cmp.Or(e.dialTimeout, 5*time.Second)
	if e.secure = e.secure || e.tls != nil; e.secure {
		e.tls = cmp.Or(e.tls.Clone(), &tls.Config{})
		e.tls.InsecureSkipVerify = e.tls.InsecureSkipVerify || e.skipVerify
	}
	ports := map[[2]bool]string{{true, false}: "8123", {true, true}: "8443", {false, false}: "9000", {false, true}: "9440"}
	e.port = cmp.Or(e.port, ports[[2]bool{e.http, e.secure}])
	if e.compress == nil {
		ip, _ := netip.ParseAddr(e.host)
		e.compress = new(e.host != "localhost" && !ip.IsLoopback())
	}
}

func (e *endpoint) address() string { return net.JoinHostPort(e.host, e.port) }

// dialer keeps Go's keep-alive probes, which find a dead host under a silent query.
func (e *endpoint) dialer() *net.Dialer { return &net.Dialer{Timeout: e.dialTimeout} }

func (e *endpoint) dial(ctx context.Context) (net.Conn, error) {
	if e.secure {
		return (&tls.Dialer{NetDialer: e.dialer(), Config: e.tls}).DialContext(ctx, "tcp", e.address())
	}
	return e.dialer().DialContext(ctx, "tcp", e.address())
}

func (e *endpoint) redact(text string) string {
	if len(e.password) < 4 { // it would match all over, and so give itself away
		return text
	}
	return strings.ReplaceAll(text, e.password, "[password]")
}
