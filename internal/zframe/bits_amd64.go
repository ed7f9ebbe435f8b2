//go:build !purego

package zframe

import "github.com/ch-arrow/charrow/internal/kernel"

func writeGroups(w *bitWriter, dst, src []byte, c *code) (complete bool) {
	if !kernel.HasBMI {
		return writeGroupsGo(w, dst, src, c)
	}
	return writeGroupsBMI(w, dst, src, c)
}

func writeSequences(w *bitWriter, dst []byte, sequences []sequence, c *sequenceCoder) {
	if !kernel.HasBMI {
		writeSequencesGo(w, dst, sequences, c)
		return
	}
	writeSequencesBMI(w, dst, sequences, c)
}

//go:noescape
func writeGroupsBMI(w *bitWriter, dst, src []byte, c *code) (complete bool)

//go:noescape
func writeSequencesBMI(w *bitWriter, dst []byte, sequences []sequence, c *sequenceCoder)
