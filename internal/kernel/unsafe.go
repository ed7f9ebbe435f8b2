// Package kernel holds the loops that run once per value. It is the only
// package that uses unsafe. Like Arrow's buffers and ClickHouse's formats, it
// takes the machine to be little-endian.
package kernel

import (
	"strings"
	"unsafe"
)

// Number is an element of a column's buffer.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// View returns the memory of s as elements of another pointer-free type.
func View[To, From any](s []From) []To {
	from, to := Size[From](), Size[To]()
	if cap(s)*from < to {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), cap(s)*from/to)[:len(s)*from/to]
}

// Size returns the bytes of one T.
func Size[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Address returns where b starts.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// String returns b as a string, which lasts only while b is unchanged.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// at points to a T at b[i], unchecked.
func at[T any](b []byte, i int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), i))
}

// nth returns s[i], unchecked.
func nth[T any](s []T, i int32) T {
	return *(*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(s)), uintptr(i)*unsafe.Sizeof(s[0])))
}

// Uncleared returns n bytes of Go's heap, of any content. A strings.Builder is the one way to ask for those.
func Uncleared(n int) []byte {
	var b strings.Builder
	b.Grow(n)
	b.WriteByte(0) // as an empty string need not point anywhere
	return unsafe.Slice(unsafe.StringData(b.String()), n)
}

// Structs, unlike arrays, are copied without a call to memmove.
type (
	Bytes16 struct{ Low, High uint64 }
	Bytes32 struct{ Low, High Bytes16 }
)

// Slack is how many bytes the short-copy functions may touch at either side.
const Slack = 128

// moveShort copies at least size bytes, where size is at most Slack.
// The caller has checked that dst[to:] and src[from:] have room for Slack bytes.
func moveShort(dst []byte, to int, src []byte, from, size int) {
	d, s := at[[4]Bytes32](dst, to), at[[4]Bytes32](src, from)
	d[0] = s[0]
	if size > 32 {
		d[1], d[2], d[3] = s[1], s[2], s[3]
	}
}
