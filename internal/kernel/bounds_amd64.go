//go:build !purego

package kernel

// glanceMasks has, for each size, what makes a glance of 32 bytes: the bits to keep, and then those to set.
//
//nolint:unused // the assembly reads it
var glanceMasks = func() (masks [len(glance{}) + 1][2]glance) {
	for size := range masks {
		Fill(masks[size][0][:min(size, len(glance{})-1)], 0xff)
		masks[size][1] = glanceAt(make([]byte, size))
	}
	return masks
}()

func countWithin(data []byte, offsets []int32, low, high *glance) int {
	if !HasBMI {
		return countWithinGo(data, offsets, low, high)
	}
	return countWithinAVX2(data, offsets, low, high)
}

//go:noescape
func countWithinAVX2(data []byte, offsets []int32, low, high *glance) (count int)
