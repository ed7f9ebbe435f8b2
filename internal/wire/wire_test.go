package wire_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestInputGivesEachByteOnce(t *testing.T) {
	data := randomBytes(1 << 20)
	for _, in := range []*wire.Input{
		wire.NewBytesInput(data), wire.NewInput(bytes.NewReader(data)),
		wire.NewInput(iotest.HalfReader(bytes.NewReader(data))),
		wire.NewInput(iotest.DataErrReader(bytes.NewReader(data))),
	} {
		random := rand.New(rand.NewPCG(1, 2))
		for at := 0; at < len(data); {
			got := make([]byte, min(len(data)-at, random.IntN(1<<random.IntN(17))))
			var err error
			switch random.IntN(3) {
			case 0:
				got, err = in.Next(len(got))
			case 1:
				err = in.ReadFull(got)
			default:
				_ = in.More()
				got = in.Window()[:min(len(got), len(in.Window()))]
				in.Skip(len(got))
			}
			require.NoError(t, err)
			require.True(t, bytes.Equal(data[at:at+len(got)], got))
			at += len(got)
			require.EqualValues(t, at, in.Offset())
		}
		end, err := in.AtEnd()
		require.NoError(t, err)
		require.True(t, end)
		_, err = in.Byte()
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func TestInputReadsOnlyWhatItLacks(t *testing.T) {
	blocked := errors.New("this read would block")
	src := io.MultiReader(bytes.NewReader(testkit.Bytes("ac02", 7, testkit.Text("id"))), iotest.ErrReader(blocked))
	in := wire.NewInput(src)
	count, err := in.Count("Rows", 300)
	require.NoError(t, err)
	number, err := in.Uint64()
	require.NoError(t, err)
	name, err := in.Name(&wire.DefaultLimits)
	require.NoError(t, err)
	assert.Equal(t, []any{300, uint64(7), "id"}, []any{count, number, string(name)})
	_, err = in.AtEnd()
	require.ErrorIs(t, err, blocked)
}

func TestClaimsAreVetted(t *testing.T) {
	_, err := wire.NewInput(bytes.NewReader(make([]byte, 100))).Expect(1<<27, 8)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	_, err = wire.NewBytesInput(testkit.Bytes("ad02")).Count("Rows", 300)
	assert.Equal(t, &typemap.LimitError{Name: "Rows", Claim: 301, Limit: 300}, err)
	_, err = wire.NewBytesInput(bytes.Repeat([]byte{0xff}, 11)).Uvarint()
	require.ErrorIs(t, err, wire.ErrVarint)
}

func readFrames(data []byte) ([]byte, error) {
	return io.ReadAll(wire.NewFrameReader(wire.NewBytesInput(data), 2<<20))
}

func TestFrames(t *testing.T) {
	// ClickHouse's answer to SELECT 1 with compress=1.
	frame := testkit.Bytes("a2b32a54d93184a1b8d5110d4ec1e0cb 82 15000000 0b000000 b0 010101310555496e743801")
	got, err := readFrames(frame)
	require.NoError(t, err)
	assert.Equal(t, "\x01\x01\x011\x05UInt8\x01", string(got))
	assert.Equal(t, frame, wire.AppendFrames(nil, got, wire.LZ4))
	for i := range frame {
		flipped := bytes.Clone(frame)
		flipped[i] ^= 1
		_, err := readFrames(flipped)
		require.Error(t, err, "byte %d", i)
		_, err = readFrames(frame[:max(1, i)])
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}

	data := bytes.Repeat(randomBytes(1000), 2500)
	for _, method := range []wire.Method{wire.None, wire.LZ4, wire.Zstd} {
		got, err := readFrames(wire.AppendFrames(nil, data, method))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(data, got))
	}
	_, err = wire.NewFrameWriter(io.Discard, 1)
	require.ErrorContains(t, err, "unknown compression")
}

func TestOutputKeepsOrderAndItsFirstError(t *testing.T) {
	var dst bytes.Buffer
	out, large := wire.NewOutput(&dst), randomBytes(1<<17)
	out.String("id")
	out.Bytes(large)
	out.Uvarint(300)
	out.Uint64(7)
	out.Advance(copy(out.Room(1), "x"))
	require.NoError(t, out.Flush())
	assert.Equal(t, testkit.Bytes(testkit.Text("id"), large, "ac02", 7, "78"), dst.Bytes())

	full := errors.New("full")
	out = wire.NewOutput(&testkit.FailingWriter{Room: 1, Err: full})
	out.Bytes(large)
	out.Fail(io.EOF)
	assert.Equal(t, full, out.Flush())
}

func TestDiagnoseNamesAnOption(t *testing.T) {
	for head, option := range map[string]string{
		"PAR1":                             "parquetconv.NewReader",
		"\x01\x00\x02\xff\xff\xff\xff\x00": "WithRevision",

		string(wire.AppendFrames(nil, []byte{1}, wire.LZ4)): "WithFrames",
	} {
		require.ErrorIs(t, wire.Diagnose([]byte(head)), typemap.Hint{Option: option})
	}
	for head, want := range map[string]string{"<html>": "HTML", `{"a":1}`: "JSON", "Code: 60.\x1b": "",
		"1\t2\n": "TSV"} {
		if want == "" {
			require.NoError(t, wire.Diagnose([]byte(head)))
		} else {
			require.ErrorContains(t, wire.Diagnose([]byte(head)), want)
		}
	}
	assert.Equal(t, "a [2J\uFFFD", wire.Printable(" a\x1b[2J\xff\n"))
}

func TestCutTrailer(t *testing.T) {
	const tag = "abcdefghijklmnop"
	trailer := wire.TrailerMark + tag + "\r\nboom\n5 " + tag + wire.TrailerMark
	imitation := strings.ReplaceAll(trailer, "abc", "xyz")
	start, gotTag, message := wire.CutTrailer([]byte(imitation + trailer))
	assert.Equal(t, []any{len(imitation), tag, "boom"}, []any{start, gotTag, message})
	start, _, _ = wire.CutTrailer([]byte(trailer + "x"))
	assert.Equal(t, -1, start)
}
