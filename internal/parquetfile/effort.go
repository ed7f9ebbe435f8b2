package parquetfile

import (
	"math"

	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/zframe"
)

// The least lengths of zstd's matches. Long ones suit text, and short ones some numbers. Samples take the middle.
// Very long ones are faster to look for among bytes that mostly do not repeat, as those of hashes.
var (
	noMatches       = zframe.Matches{}
	shortMatches    = zframe.Matches{Least: 4}
	wordMatches     = zframe.Matches{Least: 5}
	sampleMatches   = zframe.Matches{Least: 6}
	longMatches     = zframe.Matches{Least: 8}
	veryLongMatches = zframe.Matches{Least: 10}
)

// tinyBytes is too little for a sample or a trial to win back its time.
const tinyBytes = 512

// effort is the matches that pay in a run of pages, going by a trial on one of them.
type effort struct {
	matches zframe.Matches
	// width is that of the values, if they are plain and all have one.
	width int
	ratio float64 // in the trial, of the compressed size to the plain
	// farRepeats is set if the page shrank much more than a part of it.
	farRepeats bool
	pages      int // since the trial, or 0 if there was none
}

// isDue reports whether the next page gets a trial.
func (e *effort) isDue() bool {
	const trialPages = 32
	return e.pages%trialPages == 0
}

// pageBytes returns the size for pages. Each has to spell out all that it repeats once, so far repeats want few.
func (e *effort) pageBytes() int {
	if e.farRepeats {
		return largePageBytes
	}
	return pageBytes
}

// strideAllowance is how much larger a page may be for matching each value only with the one before, which is fast.
// Wide values that shrink to under a byte are counters, which have no delta encoding. They stay tiny either way.
func (e *effort) strideAllowance() float64 {
	if e.width > 8 && e.ratio*float64(e.width) < 1 {
		return 2
	}
	return 1.02
}

// compressors are those of one codec. zstd without a level is zframe's, and adapts to the pages.
type compressors struct {
	codec             codec
	library           compressor
	adapting          *zframe.Encoder
	compressed, rival []byte
}

func (c codec) adapts() bool { return c.id() == format.Zstd && c.level == 0 }

// compress returns bytes that last until the next call.
func (c *compressors) compress(body []byte, matches zframe.Matches, seams ...int) []byte {
	if c.codec.adapts() {
		if c.adapting == nil {
			c.adapting = new(zframe.Encoder)
		}
		if cap(c.compressed) < len(body) { // it would grow in many steps, while room that is not used costs nothing
			c.compressed = make([]byte, 0, len(body)+len(body)/4)
		}
		c.compressed = c.adapting.Append(c.compressed[:0], body, matches, seams...)
		return c.compressed
	}
	if c.library == nil {
		c.library = newCompressor(c.codec)
	}
	c.compressed = c.library(c.compressed, body)
	return c.compressed
}

// compressPage keeps to the effort of the last trial while the pages are like that one.
func (c *compressors) compressPage(body []byte, e *effort, seams []int) []byte {
	if len(body) < tinyBytes {
		return c.compress(body, sampleMatches)
	}
	if c.codec.adapts() && e.isDue() {
		return c.try(body, e, seams...)
	}
	e.pages++
	out := c.compress(body, e.matches, seams...)
	if c.codec.adapts() && e.matches.Least == 0 && math.Abs(ratioOf(out, body)-e.ratio) > 0.05 {
		return c.try(body, e, seams...)
	}
	return out
}

func ratioOf(compressed, body []byte) float64 {
	return float64(len(compressed)) / float64(max(len(body), 1))
}

// trialBytes is the part of a large page that stands for it, where repeats from afar do not matter.
const trialBytes = 64 << 10

func middleOf(body []byte) []byte {
	if len(body) <= 2*trialBytes {
		return body
	}
	return body[len(body)/2:][:trialBytes]
}

// try finds the effort for a page, and returns its bytes.
func (c *compressors) try(body []byte, e *effort, seams ...int) []byte {
	// What long matches have to save over none, and short ones over long ones.
	const longDemand, shortDemand = 0.98, 0.96
	const veryLongAllowance = 1.01
	const widestStride = 64
	const negligible, fewRepeats = 0.005, 0.3 // as ratios
	best := c.compress(body, longMatches, seams...)
	*e = effort{matches: longMatches, width: e.width, ratio: ratioOf(best, body), pages: 1}
	c.compressed, c.rival = c.rival, c.compressed
	challenge := func(matches zframe.Matches, toBeat float64) {
		if out := c.compress(body, matches, seams...); ratioOf(out, body) < toBeat {
			best, e.matches, e.ratio = out, matches, ratioOf(out, body)
			c.compressed, c.rival = c.rival, c.compressed
		}
	}
	part, ofPart := middleOf(body), e.ratio
	if len(part) < len(body) {
		ofPart = ratioOf(c.compress(part, longMatches), part)
		e.farRepeats = e.ratio < 0.7*ofPart-negligible
	}
	if short, ratio := c.bestShort(part, ofPart); ratio < shortDemand*ofPart-negligible {
		challenge(short, shortDemand*e.ratio-negligible)
	}
	if e.width >= 4 && e.width <= widestStride {
		challenge(zframe.Matches{Stride: e.width}, e.strideAllowance()*e.ratio)
	}
	if zframe.Entropy(body) < 1.2*e.ratio {
		challenge(noMatches, e.ratio/longDemand)
	}
	if e.matches == longMatches && e.ratio > fewRepeats && len(body) >= trialBytes {
		challenge(veryLongMatches, veryLongAllowance*e.ratio)
	}
	return best
}

// bestShort returns the short matches that suit a sample, and their ratio.
func (c *compressors) bestShort(sample []byte, ofLong float64) (zframe.Matches, float64) {
	ofShort := ratioOf(c.compress(sample, shortMatches), sample)
	if ofShort < 0.99*ofLong {
		// They are faster than the shortest, and gain more on them in a whole page than in a part.
		if ofWords := ratioOf(c.compress(sample, wordMatches), sample); ofWords < 1.02*ofShort {
			return wordMatches, ofWords
		}
	}
	return shortMatches, ofShort
}

// sampleEffort returns the effort for a page that is alone of its kind. A large one has its trial on a part.
func (c *compressors) sampleEffort(body []byte) (e effort) {
	if part := middleOf(body); c.codec.adapts() && len(part) < len(body) {
		c.try(part, &e)
	}
	return e
}
