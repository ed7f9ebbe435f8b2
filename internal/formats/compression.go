package formats

import (
	"bufio"
	"compress/bzip2"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
)

// Compression is the compression of a whole file, by ClickHouse's name for it.
type Compression string

// The compressions that are not a stream's codec.
const (
	Uncompressed Compression = "none"
	// Frames are ClickHouse's own, as compress=1 gives them.
	Frames Compression = "frames"
)

var codecs = map[Compression]struct {
	extensions []string
	reader     func(io.Reader) (io.Reader, error)
	writer     func(io.Writer) (io.WriteCloser, error)
}{
	Uncompressed: {},
	Frames:       {},
	"gzip": {
		[]string{".gz", ".gzip"},
		func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
		func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
	},
	"zstd": {
		[]string{".zst", ".zstd"},
		func(r io.Reader) (io.Reader, error) {
			decoder, err := zstd.NewReader(r)
			if err != nil {
				return nil, err
			}
			return decoder.IOReadCloser(), nil
		},
		func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
	},
	"lz4": {
		[]string{".lz4"},
		func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil },
		func(w io.Writer) (io.WriteCloser, error) { return lz4.NewWriter(w), nil },
	},
	// ClickHouse writes xz with the x86 filter, which this library has.
	"xz": {[]string{".xz", ".lzma"}, func(r io.Reader) (io.Reader, error) { return xz.NewReader(r, 0) }, nil},
	"br": {
		[]string{".br", ".brotli"},
		func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil },
		func(w io.Writer) (io.WriteCloser, error) { return brotli.NewWriter(w), nil },
	},
	"bz2": {[]string{".bz2"}, func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }, nil},
}

func compressionOf(extension string) Compression {
	for name, codec := range codecs {
		if slices.Contains(codec.extensions, extension) {
			return name
		}
	}
	return ""
}

// ParseCompression reads the name of a compression, or its extension without the dot.
func ParseCompression(name string) (Compression, error) {
	if _, ok := codecs[Compression(name)]; ok {
		return Compression(name), nil
	}
	if c := compressionOf("." + name); c != "" {
		return c, nil
	}
	return "", fmt.Errorf("unknown compression %q; use one of %v", name, slices.Sorted(maps.Keys(codecs)))
}

func (c Compression) isCodec() bool { return codecs[c].reader != nil }

// decompress may return an io.Closer. An empty file is an empty stream.
func (c Compression) decompress(src io.Reader) (io.Reader, error) {
	if !c.isCodec() {
		return struct{ io.Reader }{src}, nil
	}
	buffered := bufio.NewReaderSize(src, 256<<10)
	if _, err := buffered.Peek(1); err != nil {
		return buffered, nil //nolint:nilerr // the first read meets it again
	}
	r, err := codecs[c].reader(buffered)
	if err != nil {
		return nil, fmt.Errorf("the input is not compressed with %s: %w", c, err)
	}
	return r, nil
}
