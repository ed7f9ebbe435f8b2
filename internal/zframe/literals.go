package zframe

import (
	"encoding/binary"
	"math"
	"slices"
)

// literalCoder writes the literals of the blocks of a frame.
type literalCoder struct {
	code code
	// While the decoder has the code, these are the entropy and the coded share of the literals that it was made for.
	entropy, ratio float64
	// varied is set once a code has failed on a later block. The rest of the frame does not try that again.
	varied bool
}

// The types of literals, each with its longest sizes: 20 bits, or two of 18 and four streams.
const raw, repeated, coded, codedAsBefore = 0 | 3<<2, 1 | 3<<2, 2 | 3<<2, 3 | 3<<2

// forget notes that the decoder does not have the code.
func (c *literalCoder) forget() { c.ratio = 0 }

func (c *literalCoder) append(dst, literals []byte) []byte {
	const (
		leastCoded   = 192 // below which a table of codes is not worth its time
		nearlyRandom = 0.985
		alike        = 0.01
	)
	asTheyAre := func() []byte { return append(appendBytesOf(dst, 3, raw|uint64(len(literals))<<4), literals...) }
	if len(literals) < leastCoded {
		return asTheyAre()
	}
	entropy := Entropy(literals)
	if entropy >= nearlyRandom {
		return asTheyAre()
	}
	// Counting and making a code take longer than coding, so literals that look like the last ones try their code.
	if c.ratio > 0 && !c.varied && math.Abs(entropy-c.entropy) < alike {
		out, complete := c.appendCoded(dst, codedAsBefore, literals)
		if complete && float64(len(out)-len(dst)) < (1+alike)*c.ratio*float64(len(literals)) {
			return out
		}
		c.varied = true
	}

	counts := count(literals)
	if int(counts[literals[0]]) == len(literals) {
		return append(appendBytesOf(dst, 3, repeated|uint64(len(literals))<<4), literals[0])
	}
	c.forget()
	size := c.code.build(&counts)/8 + len(c.code.description)
	if len(c.code.description) == 0 || float64(size) >= nearlyRandom*float64(len(literals)) {
		return asTheyAre()
	}
	out, _ := c.appendCoded(dst, coded, literals)
	c.entropy, c.ratio = entropy, float64(len(out)-len(dst))/float64(len(literals))
	return out
}

// appendCoded appends a header, the sizes of three streams, and four streams. It reports whether all bytes had a code.
func (c *literalCoder) appendCoded(dst []byte, kind uint64, literals []byte) (_ []byte, complete bool) {
	const headerSize, streams = 5, 4
	start := len(dst)
	dst = appendBytesOf(dst, headerSize, 0)
	if kind == coded {
		dst = append(dst, c.code.description...)
	}
	sizes, quarter := len(dst), (len(literals)+streams-1)/streams
	dst = appendBytesOf(dst, 2*(streams-1), 0)
	for i := range streams {
		before := len(dst)
		dst, complete = c.code.appendStream(dst, literals[i*quarter:min((i+1)*quarter, len(literals))])
		if !complete {
			return nil, false
		}
		if i < streams-1 {
			binary.LittleEndian.PutUint16(dst[sizes+2*i:], uint16(len(dst)-before))
		}
	}
	header := kind | uint64(len(literals))<<4 | uint64(len(dst)-start-headerSize)<<22
	dst[start] = byte(header)
	binary.LittleEndian.PutUint32(dst[start+1:], uint32(header>>8))
	return dst, true
}

// count returns how often each byte occurs. It keeps four counts of each, so that equal bytes need not wait in turn.
func count(data []byte) [256]uint32 {
	var counts [4][256]uint32
	for ; len(data) >= 8; data = data[8:] {
		counts[0][data[0]]++
		counts[1][data[1]]++
		counts[2][data[2]]++
		counts[3][data[3]]++
		counts[0][data[4]]++
		counts[1][data[5]]++
		counts[2][data[6]]++
		counts[3][data[7]]++
	}
	for _, b := range data {
		counts[0][b]++
	}
	for b := range counts[0] {
		counts[0][b] += counts[1][b] + counts[2][b] + counts[3][b]
	}
	return counts[0]
}

// Entropy returns about what share of its size data would have in ideal codes, going by a sample.
func Entropy(data []byte) float64 {
	const pieces, pieceSize = 16, 256
	if len(data) > pieces*pieceSize {
		sample := make([]byte, 0, pieces*pieceSize)
		for piece := range slices.Chunk(data[:len(data)/pieces*pieces], len(data)/pieces) {
			sample = append(sample, piece[:pieceSize]...)
		}
		return entropyOf(sample)
	}
	return entropyOf(data)
}

func entropyOf(data []byte) float64 {
	bits := timesLog(len(data))
	for _, n := range count(data) {
		bits -= timesLog(int(n))
	}
	return bits / float64(8*max(len(data), 1))
}

var smallTimesLog = func() (table [128]float64) {
	for n := 1; n < len(table); n++ {
		table[n] = float64(n) * math.Log2(float64(n))
	}
	return table
}()

// timesLog returns n times its logarithm to the base 2.
func timesLog(n int) float64 {
	if n < len(smallTimesLog) {
		return smallTimesLog[n]
	}
	return float64(float64(n) * math.Log2(float64(n))) // the conversion keeps it from being fused with a subtraction
}
