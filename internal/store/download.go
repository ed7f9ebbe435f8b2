package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// headSize is what is fetched when a file is opened. For a record, or for a look at a format, that is all.
const headSize = 64 << 10

var errReplaced = errors.New("the file was replaced while it was read")

// remoteFile is one version of an object.
type remoteFile struct {
	bucket *bucket
	ctx    context.Context //nolint:containedctx // io's interfaces take none
	key    string
	object
	head   []byte
	stream span
}

func (b *bucket) Open(ctx context.Context, dir, name string) (File, error) {
	f := &remoteFile{bucket: b, ctx: ctx, key: dir + name}
	err := b.link.retry(ctx, f.fetchHead)
	if errors.Is(err, errRange) { // it is empty
		f.object, err = b.stat(ctx, f.key)
	}
	if err != nil {
		return nil, b.failure(f.key, err)
	}
	f.stream = span{file: f, end: f.size}
	return f, nil
}

func (f *remoteFile) fetchHead() error {
	d, err := f.bucket.service.get(f.ctx, f.key, "", 0, headSize)
	if err != nil {
		return err
	}
	defer d.body.Close()
	f.etag, f.size = d.etag, d.length
	if d.contentRange != "" {
		_, total, _ := strings.Cut(d.contentRange, "/")
		if _, err := fmt.Sscan(total, &f.size); err != nil {
			f.size = -1
		}
	}
	if f.size < 0 {
		return errors.New("the store does not tell the file's size")
	}
	head := make([]byte, min(f.size, headSize))
	n, err := io.ReadFull(d.body, head)
	f.head = head[:n]
	if n > 0 {
		return nil // the rest is fetched when it is read
	}
	return cutShort(err)
}

// cutShort is for a body that has ended before its length.
func cutShort(err error) error {
	if err == nil || errors.Is(err, errBroken) {
		return err
	}
	return brokenError("the answer has ended early")
}

func (f *remoteFile) Read(p []byte) (int, error) { return f.stream.Read(p) }

func (f *remoteFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, f.bucket.failure(f.key, fs.ErrInvalid)
	}
	wanted := max(0, min(int64(len(p)), f.size-offset))
	s := span{file: f, at: offset, end: offset + wanted}
	defer s.hangUp()
	n, err := io.ReadFull(&s, p[:wanted])
	if n < len(p) {
		return n, cmp.Or(err, io.EOF)
	}
	return n, nil
}

func (f *remoteFile) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += f.stream.at
	case io.SeekEnd:
		offset += f.size
	}
	if offset < 0 {
		return 0, f.bucket.failure(f.key, fs.ErrInvalid)
	}
	if offset != f.stream.at {
		f.stream.hangUp()
		f.stream.at = offset
	}
	return offset, nil
}

func (f *remoteFile) Close() error {
	f.stream.hangUp()
	return nil
}

// span reads a file from at up to end, with a new request from where the last one was cut.
type span struct {
	file    *remoteFile
	at, end int64
	body    io.ReadCloser
}

func (s *span) Read(p []byte) (n int, err error) {
	f := s.file
	if s.at >= s.end {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), s.end-s.at)]
	if s.at < int64(len(f.head)) {
		n = copy(p, f.head[s.at:])
	} else if len(p) > 0 {
		err = f.bucket.link.retry(f.ctx, func() error {
			n, err = s.receive(p)
			return err
		})
	}
	s.at += int64(n)
	return n, f.bucket.failure(f.key, err)
}

// receive returns either some bytes or an error.
func (s *span) receive(p []byte) (int, error) {
	if s.body == nil {
		if err := s.request(); err != nil {
			return 0, err
		}
	}
	n, err := io.ReadAtLeast(s.body, p, 1)
	if err != nil {
		s.hangUp()
	}
	return n, cutShort(err)
}

func (s *span) request() error {
	f := s.file
	d, err := f.bucket.service.get(f.ctx, f.key, f.etag, s.at, s.end)
	if errors.Is(err, errPrecondition) || errors.Is(err, errRange) {
		return errReplaced
	}
	if err != nil {
		return err
	}
	// A proxy or a lesser store may pay no heed to the condition or to the range.
	isWhole := s.at == 0 && d.contentRange == ""
	switch {
	case d.etag != f.etag:
		err = errReplaced
	case !isWhole && !strings.HasPrefix(d.contentRange, fmt.Sprintf("bytes %d-", s.at)):
		err = errors.New("the store does not send the range of bytes that it is asked for")
	default:
		s.body = d.body
		return nil
	}
	_ = d.body.Close()
	return err
}

func (s *span) hangUp() {
	if s.body != nil {
		_ = s.body.Close()
		s.body = nil
	}
}
