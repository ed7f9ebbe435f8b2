package formats

import (
	"bufio"
	"compress/bzip2"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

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
	magic      string // that a stream starts with, if there is one
	reader     func(r io.Reader, concurrency int) (io.Reader, error)
	writer     func(io.Writer) (io.WriteCloser, error)
}{
	Uncompressed: {},
	Frames:       {},
	"gzip": {
		[]string{".gz", ".gzip"}, "\x1f\x8b\x08",
		func(r io.Reader, _ int) (io.Reader, error) { return gzip.NewReader(r) },
		func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
	},
	"zstd": {
		[]string{".zst", ".zstd"}, "\x28\xb5\x2f\xfd",
		func(r io.Reader, _ int) (io.Reader, error) {
			decoder, err := zstd.NewReader(r)
			if err != nil {
				return nil, err
			}
			return &decompressor{src: decoder, stop: decoder.Close}, nil
		},
		func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
	},
	"lz4": {
		[]string{".lz4"}, "\x04\x22\x4d\x18",
		readLZ4,
		func(w io.Writer) (io.WriteCloser, error) { return lz4.NewWriter(w), nil },
	},
	// ClickHouse writes xz with the x86 filter, which this library has.
	"xz": {
		[]string{".xz", ".lzma"}, "\xfd7zXZ\x00",
		func(r io.Reader, _ int) (io.Reader, error) { return xz.NewReader(r, 0) },
		nil,
	},
	"br": {
		[]string{".br", ".brotli"}, "",
		func(r io.Reader, _ int) (io.Reader, error) { return brotli.NewReader(r), nil },
		func(w io.Writer) (io.WriteCloser, error) { return brotli.NewWriter(w), nil },
	},
	"bz2": {[]string{".bz2"}, "BZh", func(r io.Reader, _ int) (io.Reader, error) {
		return bzip2.NewReader(r), nil
	}, nil},
}

// readLZ4 decompresses blocks at once if they are independent. Those of ClickHouse's files are linked.
func readLZ4(src io.Reader, concurrency int) (io.Reader, error) {
	r := lz4.NewReader(src)
	err := r.Apply(lz4.ConcurrencyOption(max(1, concurrency)))
	return &decompressor{src: r, stop: func() { r.Reset(nil) }}, err
}

// decompressor has goroutines to stop, and may be closed while a Read of it is blocked.
type decompressor struct {
	mutex sync.Mutex
	src   io.Reader
	stop  func()
}

func (d *decompressor) Read(dst []byte) (int, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.src == nil {
		return 0, fs.ErrClosed
	}
	return d.src.Read(dst)
}

func (d *decompressor) Close() error {
	go func() {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.src = nil
		d.stop()
	}()
	return nil
}

func compressionOf(extension string) Compression {
	for name, codec := range codecs {
		if slices.Contains(codec.extensions, extension) {
			return name
		}
	}
	return ""
}

// compressionIn returns the compression that a file's first bytes show, or "".
func compressionIn(head []byte) Compression {
	// A Native block of 31 columns and 1,035 rows starts as gzip does, but has text where gzip names a system.
	const system = 9
	for name, codec := range codecs {
		isText := name == "gzip" && len(head) > system && head[system] >= ' ' && head[system] != 0xff
		if codec.magic != "" && strings.HasPrefix(string(head), codec.magic) && !isText {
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
func (c Compression) decompress(src io.Reader, concurrency int) (io.Reader, error) {
	buffered := bufio.NewReaderSize(src, 256<<10)
	if _, err := buffered.Peek(1); err != nil {
		return buffered, nil //nolint:nilerr // the first read meets it again
	}
	r, err := codecs[c].reader(buffered, concurrency)
	if err != nil {
		return nil, fmt.Errorf("the input is not compressed with %s: %w", c, err)
	}
	return r, nil
}
