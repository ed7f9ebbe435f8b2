//go:build !amd64 || purego

package kernel

// The vector kernels do whole blocks and leave the rest to Go. Here, Go does all.

func packBlocks(_, _ []byte, _ uint64) (done, nonzero int)             { return 0, 0 }
func unpackBlocks(_, _ []byte, _ byte) (done int)                      { return 0 }
func swapBlocks(_, _ []byte) (done int)                                { return 0 }
func blocksFit64(_ []byte, _, _ int64) bool                            { return false }
func resizeBlocks(_ []byte, _ int, _ []byte, _ int, _ bool) (done int) { return 0 }
func highestOfBlocks(_ []byte, _ int, _, _ uint64) (uint64, int)       { return 0, 0 }

func splitShort(dst []byte, ends []int32, src []byte, read, written int, base int32) (int, int, int) {
	return splitShortGo(dst, ends, src, read, written, base)
}

func joinShort(dst, data []byte, offsets []int32, written int) (int, int) {
	return joinShortGo(dst, data, offsets, written)
}

func copyShort(dst []byte, offsets []int32, src []byte, starts []int32) int {
	return copyShortGo(dst, offsets, src, starts)
}

func prefetch(_ []byte, _ []int32) {}

// Interleave writes the cells of each row to dst, which has Slack bytes to spare, and sets ends to where each row ends.
func Interleave(dst []byte, ends []uint32, cells []Cell) { interleaveGo(dst, ends, cells) }

func findMatches(m *Matcher, sequences []Sequence, literals, src []byte) {
	findMatchesGo(m, sequences, literals, src)
}
