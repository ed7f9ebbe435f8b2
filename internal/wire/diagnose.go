package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ch-arrow/charrow/typemap"
)

// HeadSize is how much of an input Diagnose looks at.
const HeadSize = 256

// signatures are the first bytes of what people hand to the wrong reader.
var signatures = map[string]error{
	"PAR1":             otherFormat("Parquet", "parquetconv.NewReader"),
	"ARROW1":           otherFormat("an Arrow file", "arrowipc.NewReader"),
	"\xff\xff\xff\xff": otherFormat("an Arrow stream", "arrowipc.NewReader"),
	"\x1f\x8b":         compressed("gzip"),
	"\x28\xb5\x2f\xfd": compressed("zstd"),
	"\x04\x22\x4d\x18": compressed("LZ4"),
	"\xfd7zXZ":         compressed("xz"),
	"BZh":              compressed("bzip2"),
	"\xff\xfe":         errors.New("UTF-16 text, as PowerShell's > makes of binary output; save it with curl -o"),

	"\x01\x00\x02\xff\xff\xff\xff": fmt.Errorf(
		"a Native dump taken with client_protocol_version; give that revision with %w",
		typemap.Hint{Option: "WithRevision"}),
}

func otherFormat(name, reader string) error {
	return fmt.Errorf("%s; read it with %w", name, typemap.Hint{Option: reader})
}

func compressed(codec string) error {
	return fmt.Errorf("compressed with %s; read it with %w", codec, typemap.Hint{Option: "a decompressing io.Reader"})
}

// Diagnose says what else an input that failed at its start seems to be, or returns nil.
// Its words follow "it seems to be".
func Diagnose(head []byte) error {
	for signature, what := range signatures {
		if bytes.HasPrefix(head, []byte(signature)) {
			return what
		}
	}
	text := bytes.TrimLeft(head, "\uFEFF \t\r\n")
	switch {
	case startsFrame(head):
		return fmt.Errorf("in compressed frames, as compress=1 gives; read it with %w",
			typemap.Hint{Option: "WithFrames"})
	case len(text) < 2 || !isText(text):
		return nil
	case bytes.Contains(text, []byte("DB::Exception")) || bytes.HasPrefix(text, []byte("Code: ")):
		return errors.New("an error from the server: " + Printable(string(text)))
	case text[0] == '<':
		return errors.New("an HTML page, perhaps a proxy's error")
	case text[0] == '{' || text[0] == '[':
		return errors.New("JSON text; end the query with FORMAT Native")
	}
	return errors.New("text, such as TSV or CSV; end the query with FORMAT Native")
}

func startsFrame(head []byte) bool {
	if len(head) < headerSize || isText(head) {
		return false
	}
	return Method(head[checksumSize]).known() && binary.LittleEndian.Uint32(head[checksumSize+5:]) <= 16*frameData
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
