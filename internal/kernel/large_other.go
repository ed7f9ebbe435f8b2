//go:build !linux

package kernel

// Large returns n zero bytes that will all be used.
func Large(n int) []byte { return make([]byte, n) }
