package store_test

import (
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
)

// TestMain is the proxy for every request that is not to loopback. It lets none through, and fails if it sees one.
func TestMain(m *testing.M) {
	var stray atomic.Pointer[string]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stray.Store(&r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	for name, value := range map[string]string{
		"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": "",
	} {
		if err := os.Setenv(name, value); err != nil {
			log.Panic(err)
		}
	}
	m.Run()
	if host := stray.Load(); host != nil {
		log.Panicf("a test has sent a request to %s", *host)
	}
}
