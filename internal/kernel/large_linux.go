package kernel

import "syscall"

// hugePage is the size on amd64 and arm64.
const hugePage = 2 << 20

// Large returns n zero bytes that will all be used. It asks for huge
// pages, which take far fewer faults to fill and fewer TLB entries to reach.
func Large(n int) []byte {
	if n < hugePage {
		return make([]byte, n)
	}
	b := make([]byte, n+hugePage)
	b = b[-Address(b)%hugePage:][:n:n]
	_ = syscall.Madvise(b, syscall.MADV_HUGEPAGE) // it is only advice
	return b
}
