//go:build !amd64 || purego

package zframe

func writeGroups(w *bitWriter, dst, src []byte, c *code) (complete bool) {
	return writeGroupsGo(w, dst, src, c)
}

func writeSequences(w *bitWriter, dst []byte, sequences []sequence, c *sequenceCoder) {
	writeSequencesGo(w, dst, sequences, c)
}
