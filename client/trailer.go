package client

import (
	"bytes"
	"io"

	"github.com/ch-arrow/charrow/internal/wire"
)

// trailerReader passes a response on up to the trailer with which the server
// reports an error in the middle of it. The trailer opens with a tag that is new
// for each response, so no data can be mistaken for it.
type trailerReader struct {
	src     io.Reader
	login   login
	opening []byte
	held    []byte // what may be the start of the opening
	err     error
}

func newTrailerReader(src io.Reader, tag string, l login) io.Reader {
	return &trailerReader{src: src, login: l, opening: []byte(wire.TrailerMark + tag + "\r\n")}
}

func (r *trailerReader) Read(dst []byte) (int, error) {
	if len(dst) == 0 {
		return 0, nil
	}
	for r.err == nil {
		if len(r.held) == 0 {
			var n int
			n, r.err = r.src.Read(dst)
			data := r.dataSize(dst[:n])
			r.held = append(r.held, dst[data:n]...)
			if data > 0 {
				return data, nil
			}
		} else if data := r.dataSize(r.held); data > 0 {
			return r.release(dst, data), nil
		} else {
			var more [512]byte
			n, err := r.src.Read(more[:])
			r.held, r.err = append(r.held, more[:n]...), err
			if len(r.held) > wire.MaxTrailerSize {
				r.err = io.ErrUnexpectedEOF
			}
		}
	}
	if bytes.HasPrefix(r.held, r.opening) {
		start, _, message := wire.CutTrailer(r.held)
		if start < 0 {
			message = string(r.held[len(r.opening):])
		}
		r.held, r.err = nil, r.login.parseException(message, "Code: ")
	}
	if len(r.held) == 0 {
		return 0, r.err
	}
	data := bytes.Index(r.held, r.opening)
	if data < 0 {
		data = len(r.held)
	}
	return r.release(dst, data), nil
}

func (r *trailerReader) release(dst []byte, data int) int {
	n := copy(dst, r.held[:data])
	r.held = r.held[n:]
	return n
}

// dataSize returns how much of b is surely not a trailer.
func (r *trailerReader) dataSize(b []byte) int {
	if i := bytes.Index(b, r.opening); i >= 0 {
		return i
	}
	for i := max(0, len(b)-len(r.opening)); i < len(b); i++ {
		if bytes.HasPrefix(r.opening, b[i:]) {
			return i
		}
	}
	return len(b)
}
