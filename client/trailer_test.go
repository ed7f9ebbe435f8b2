package client

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func FuzzTrailer(f *testing.F) {
	const tag, message = "abcdefghijklmnop", "Code: 395. DB::Exception: boom\n"
	const opening = "\r\n__exception__\r\n" + tag + "\r\n"
	trailer := fmt.Sprintf("%s%s%d %s\r\n__exception__\r\n", opening, message, len(message), tag)
	for _, seed := range []string{"", "rows\r", "\r\n__exception__\r\nponmlkjihgfedcba\r\n", opening, trailer[:50]} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, pace := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			before, _, tagged := bytes.Cut(data, []byte(opening))
			got, err := io.ReadAll(newTrailerReader(pace(bytes.NewReader(data)), tag, login{}))
			require.Equal(t, string(before), string(got))
			require.Equal(t, tagged, err != nil)
			if tagged {
				continue
			}
			failed := append(bytes.Clone(data), trailer...)
			got, err = io.ReadAll(newTrailerReader(pace(bytes.NewReader(failed)), tag, login{}))
			require.Error(t, err)
			if bytes.Index(failed, []byte(opening)) == len(data) {
				require.Equal(t, string(data), string(got))
				require.Equal(t, &Exception{395, "boom"}, err)
			}
		}
	})
}
