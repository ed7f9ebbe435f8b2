package column

import (
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Heap is Go's heap, as an allocator that does not clear large buffers. An Owner writes all that it exports.
var Heap memory.Allocator = &heap{}

type heap struct{ memory.GoAllocator }

func (h *heap) Allocate(n int) []byte {
	const largeObject = 32 << 10 // above which Go gives it pages of its own, so that it is aligned as Arrow asks
	if n <= largeObject {
		return h.GoAllocator.Allocate(n)
	}
	return kernel.Uncleared(n)
}
