package kernel

// Allocator provides memory of any content, aligned to 8 bytes. A nil one stands for Go's heap.
type Allocator interface {
	Allocate(n int) []byte
	Free(b []byte)
}

// Reserve returns s with room for n more elements. If that moves them, s goes back to m, from which it must have come.
func Reserve[T Number](m Allocator, s []T, n int) []T {
	if cap(s)-len(s) >= n {
		return s
	}
	return moved(m, s, n)
}

func moved[T Number](m Allocator, s []T, n int) []T {
	allocate := Large
	if m != nil {
		allocate = m.Allocate
	}
	size := max(len(s)+n, 2*len(s), 64) * Size[T]()
	grown := append(View[T](allocate((size + 7) &^ 7))[:0], s...)
	Release(m, s)
	return grown
}

// Release gives a slice from Reserve back.
func Release[T Number](m Allocator, s []T) {
	if m != nil && cap(s) > 0 {
		m.Free(View[byte](s))
	}
}
