package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ch-arrow/charrow/typemap"
)

// Guard calls another library's code, and turns the panics with which that meets corrupt input into errors.
// None of our own code belongs inside, so that fuzzers see its panics.
func Guard(call func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *typemap.LimitError:
			err = cause
		default:
			err = fmt.Errorf("the file is corrupt: %v", cause)
		}
	}()
	return call()
}

// ReadAt fills dst from src. To fall short of it is io.ErrUnexpectedEOF.
func ReadAt(src io.ReaderAt, dst []byte, offset int64) error {
	n, err := src.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

// CheckOneFile refuses files that were joined with cat, in a format that starts and ends with magic.
//
// The last footer would otherwise pass for that of the whole, and lead into the first file. It accounts for
// all bytes but those of the files before its own, so the seam lies at or just before that many bytes:
//
//	PAR1 rows footer PAR1 PAR1 rows footer PAR1
//	|--- unaccounted ---|
func CheckOneFile(src io.ReaderAt, unaccounted int64, magic string) error {
	const smallestFile, slack = 32, 64 << 10
	if unaccounted < smallestFile {
		return nil
	}
	start := max(unaccounted-slack, 0)
	window := make([]byte, unaccounted-start+int64(len(magic)))
	if err := ReadAt(src, window, start); err != nil {
		return err
	}
	if bytes.Contains(window, []byte(magic+magic)) {
		return errors.New("it is several files joined together; read them one by one")
	}
	return nil
}
