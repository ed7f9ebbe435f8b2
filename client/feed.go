package client

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
)

// feed is the bytes of a result. It keeps the server from giving up on a caller who reads slowly.
//
// A server drops a query whose socket takes nothing for a time: 30 seconds over HTTP, whatever the
// query's own settings say. So whenever less than a socket's buffers was read in a quarter of that
// time, the feed reads the shortfall into a temporary file. A caller who keeps up never causes one.
type feed struct {
	src io.Reader

	mutex   sync.Mutex
	changed sync.Cond
	busy    bool  // someone is reading src
	taken   int   // from src, since the last readAhead
	err     error // what follows the spool
	closed  bool

	spool      *os.File
	start, end int64 // of its unread bytes
	trouble    error // why nothing more is read ahead
}

const (
	aheadSize = 4 << 20 // the largest send buffer that Linux gives a socket by default
	maxSpool  = 4 << 30
)

func (c *call) keepServerSending() {
	if c.serverSend > 0 {
		c.every(c.serverSend/4, c.feed.readAhead)
	}
}

func (f *feed) init() { f.changed.L = &f.mutex }

func (f *feed) Read(dst []byte) (int, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for f.busy && f.start == f.end && !f.closed {
		f.changed.Wait()
	}
	switch {
	case f.closed:
		return 0, net.ErrClosed
	case f.start < f.end:
		n, err := f.spool.ReadAt(dst[:min(int64(len(dst)), f.end-f.start)], f.start)
		f.start += int64(n)
		if f.start == f.end {
			f.start, f.end = 0, 0
		}
		if err != nil { // and never a clean end
			return n, errors.New("reading a temporary file: " + err.Error())
		}
		return n, nil
	case f.err != nil:
		return 0, f.err
	}
	n := f.readSource(dst)
	return n, f.err
}

// readSource gives up the mutex while it waits.
func (f *feed) readSource(dst []byte) int {
	f.busy = true
	f.mutex.Unlock()
	n, err := f.src.Read(dst)
	f.mutex.Lock()
	f.busy, f.taken, f.err = false, f.taken+n, err
	if err != nil && err != io.EOF && f.trouble != nil {
		f.err = fmt.Errorf("%w; the caller may have stalled for longer than the server waits, as %w", err, f.trouble)
	}
	f.changed.Broadcast()
	return n
}

func (f *feed) readAhead() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var buffer []byte
	for f.taken < aheadSize && !f.busy && !f.closed && f.err == nil && f.hasRoom() {
		if buffer == nil {
			buffer = make([]byte, 256<<10)
		}
		n := f.readSource(buffer)
		if f.closed {
			break
		}
		if _, err := f.spool.WriteAt(buffer[:n], f.end); err != nil {
			f.err = fmt.Errorf("keeping a result that is read slowly: %w", err)
			break
		}
		f.end += int64(n)
	}
	f.taken = 0
}

// hasRoom makes the spool, if there is none yet.
func (f *feed) hasRoom() bool {
	if f.spool == nil {
		f.spool, f.trouble = os.CreateTemp("", "charrow-result-")
		if f.trouble != nil {
			return false
		}
		_ = os.Remove(f.spool.Name()) // Windows refuses until it is closed
	}
	if f.end >= maxSpool {
		f.trouble = errors.New("4 GiB of the result were waiting to be read")
	}
	return f.end < maxSpool
}

// close makes every later Read fail.
func (f *feed) close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.spool != nil && !f.closed {
		_ = f.spool.Close()
		_ = os.Remove(f.spool.Name())
	}
	f.closed = true
	f.changed.Broadcast()
}

// leave closes the feed. If src is being read, it calls interrupt, and waits for that read to return.
func (f *feed) leave(interrupt func()) (interrupted bool) {
	f.close()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if !f.busy {
		return false
	}
	interrupt()
	for f.busy {
		f.changed.Wait()
	}
	return true
}
