package wire

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// HeadSize is how much of an input Diagnose looks at.
const HeadSize = 256

// Diagnose says what else an input that failed at its start seems to be, or returns "".
func Diagnose(head []byte) string {
	const format, compression = "; give that extension, or --input-format, in ch2parquet", "; give that extension, or --input-compression, in ch2parquet"
	for magic, what := range map[string]string{
		"PAR1": "Parquet" + format, "ARROW1": "an Arrow file" + format, "\xff\xff\xff\xff": "an Arrow stream" + format,
		"\x1f\x8b": "compressed with gzip" + compression, "\x28\xb5\x2f\xfd": "compressed with zstd" + compression,
		"\x04\x22\x4d\x18": "compressed with LZ4" + compression, "\xfd7zXZ": "compressed with xz" + compression, "BZh": "compressed with bzip2" + compression,
		"\x01\x00\x02\xff\xff\xff\xff": "a Native dump taken with client_protocol_version; give that revision",
		"\xff\xfe":                     "UTF-16 text, as PowerShell's > makes of binary output; save it with curl -o",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return what
		}
	}
	switch text := bytes.TrimLeft(head, "\uFEFF \t\r\n"); {
	case len(head) >= headerSize && Method(head[checksumSize]).known() && binary.LittleEndian.Uint32(head[checksumSize+5:]) <= 16*frameData && !isText(head):
		return "in compressed frames, as compress=1 gives; ask for frames to be read"
	case len(text) < 2 || !isText(text):
		return ""
	case bytes.Contains(text, []byte("DB::Exception")) || bytes.HasPrefix(text, []byte("Code: ")):
		return "an error from the server: " + Printable(string(text))
	case text[0] == '<':
		return "an HTML page, perhaps a proxy's error"
	case text[0] == '{' || text[0] == '[':
		return "JSON text; end the query with FORMAT Native"
	}
	return "text, such as TSV or CSV; end the query with FORMAT Native"
}

func isText(head []byte) bool {
	for len(head) >= utf8.UTFMax || len(head) > 0 && utf8.FullRune(head) {
		r, size := utf8.DecodeRune(head)
		if r == utf8.RuneError || r < ' ' && !unicode.IsSpace(r) {
			return false
		}
		head = head[size:]
	}
	return true
}

// Printable returns text from outside as one line that is safe on a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD"))
}

// TrailerMark starts and ends the error that ClickHouse appends to an HTTP response that it has begun.
const TrailerMark = "\r\n__exception__\r\n"

// MaxTrailerSize is above the 16 KiB that ClickHouse allows a trailer.
const MaxTrailerSize = 32 << 10

var trailerPattern = regexp.MustCompile(`(?s)` + TrailerMark + `([a-zA-Z]{16})\r\n(.*)\n\d+ ([a-zA-Z]{16})` + TrailerMark + `$`)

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
