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

func splitEvenBlocks([]byte, []int32, []byte, int32) int { return 0 }

func joinShort(dst, data []byte, offsets []int32, written int) (int, int) {
	return joinShortGo(dst, data, offsets, written)
}

func copyShort(dst []byte, offsets []int32, src []byte, starts []int32) int {
	return copyShortGo(dst, offsets, src, starts)
}

func lookUp[K uint32 | uint64](d *Dictionary, p *probe, numbers []int32, keys []K) (misses int) {
	return lookUpGo(d, p, numbers, keys)
}

func shortKeys(p *probe, data []byte, offsets []int32) int { return shortKeysGo(p, data, offsets) }
func hashKeys(_ *Dictionary, p *probe, long []uint8, data []byte, offsets []int32) {

	hashKeysGo(p, long, data, offsets)
}
func prefetch(_ *probe, _ []uint8, _ []byte) {}

func countWithin(data []byte, offsets []int32, low, high *glance) int {
	return countWithinGo(data, offsets, low, high)
}

func countEqual(p *probe, long []uint8, data []byte, offsets []int32, known []byte) int {
	return countEqualGo(p, long, data, offsets, known)
}

// Interleave writes the cells of each row to dst, which has Slack bytes to spare, and sets ends to where each row ends.
func Interleave(dst []byte, ends []uint32, cells []Cell) { interleaveGo(dst, ends, cells) }

func findMatches(m *Matcher, sequences []Sequence, literals, src []byte) {
	findMatchesGo(m, sequences, literals, src)
}
