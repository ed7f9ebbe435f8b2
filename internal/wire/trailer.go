package wire

import (
	"bytes"
	"regexp"
)

// TrailerMark starts and ends the error that ClickHouse appends to an HTTP response that it has begun.
const TrailerMark = "\r\n__exception__\r\n"

// MaxTrailerSize is above the 16 KiB that ClickHouse allows a trailer.
const MaxTrailerSize = 32 << 10

var trailerPattern = regexp.MustCompile(
	`(?s)` + TrailerMark + `([a-zA-Z]{16})\r\n(.*)\n\d+ ([a-zA-Z]{16})` + TrailerMark + `$`)

// CutTrailer finds the trailer at the end of b, and returns where it starts, or -1.
func CutTrailer(b []byte) (start int, tag, message string) {
	if !bytes.HasSuffix(b, []byte(TrailerMark)) {
		return -1, "", ""
	}
	// The trailer opens with the tag that closes it, which data before it may imitate but cannot know.
	closing := b[:len(b)-len(TrailerMark)]
	opening := TrailerMark + string(closing[max(0, len(closing)-16):]) + "\r\n"
	start = bytes.LastIndex(closing, []byte(opening))
	if start < 0 {
		return -1, "", ""
	}
	parts := trailerPattern.FindSubmatch(b[start:])
	if parts == nil {
		return -1, "", ""
	}
	return start, string(parts[1]), string(parts[2])
}

// TrailerError is the error for a dump that ends in a trailer.
type TrailerError struct{ Message string }

func (e *TrailerError) Error() string {
	return "the dump is incomplete, as it ends in the server's error: " + Printable(e.Message)
}
