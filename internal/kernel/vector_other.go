package kernel

// The vector kernels do whole blocks and leave the rest to Go. Here, Go does all.

func packBlocks(_, _ []byte, _ uint64) (done, nonzero int)      { return 0, 0 }
func resizeBlocks(_ []byte, _ int, _ []byte, _ int, _ bool) int { return 0 }
func insideBlocks(_ []byte, _ int, _ *Range) int                { return 0 }

func splitShort(dst []byte, ends []int32, src []byte, read, written int, base int32) (int, int, int) {
	return splitShortGo(dst, ends, src, read, written, base)
}

func joinShort(dst, data []byte, offsets []int32, written int) (int, int) {
	return joinShortGo(dst, data, offsets, written)
}

func minMaxBlocks[T int32 | int64 | uint32 | uint64](values []T, _, _ *T) (rest []T) { return values }
