package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// The orders in which hosts are tried.
const (
	inOrder    = "in_order"
	roundRobin = "round_robin"
	atRandom   = "random"
)

// disgraceTime is how long a host that has failed is tried after the others, so that calls do not each wait for it.
const disgraceTime = 30 * time.Second

// failover chooses the host of each new connection.
type failover struct {
	*endpoint
	mutex    sync.Mutex
	turn     int
	failedAt map[string]time.Time
}

// connectAny returns a link to the first host that answers.
func (f *failover) connectAny(ctx context.Context, l login, r *request) (*pooled, error) {
	var failures []error
	for _, host := range f.order() {
		p, err := f.connect(ctx, host, l, r.header)
		if err == nil || codeOf(err) == codeAuthenticationFailed {
			return p, err
		}
		// Even if only the caller's time was up, or calls with short deadlines would never get past a silent host.
		f.mutex.Lock()
		f.failedAt[host] = time.Now()
		f.mutex.Unlock()
		if ctx.Err() != nil {
			return nil, err
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (f *failover) order() []string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	first := 0
	switch f.strategy {
	case roundRobin:
		first = f.turn
		f.turn = (f.turn + 1) % len(f.hosts)
	case atRandom:
		first = rand.IntN(len(f.hosts))
	}
	var sound, failed []string
	for _, host := range slices.Concat(f.hosts[first:], f.hosts[:first]) {
		if time.Since(f.failedAt[host]) < disgraceTime {
			failed = append(failed, host)
		} else {
			sound = append(sound, host)
		}
	}
	return append(sound, failed...)
}
