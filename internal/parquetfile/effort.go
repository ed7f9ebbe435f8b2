package parquetfile

import (
	"math"

	"github.com/parquet-go/parquet-go/format"
)

// search is how hard the compressor looks for matches.
type search uint8

const (
	usualSearch search = iota // as the codec's level says
	noSearch
	deepSearch
)

// effort is the search that pays in a run of pages, going by a trial on one of them.
type effort struct {
	search search
	ratio  float64 // in the trial, of the compressed size to the plain
	pages  int     // since then, or 0 if there was none
}

// isDue reports whether the next page gets a trial.
func (e *effort) isDue() bool {
	const trialPages = 32
	return e.pages%trialPages == 0
}

// compressors are those of one codec. Only zstd without a level has more than the usual one.
type compressors struct {
	codec             codec
	bySearch          [3]compressor
	compressed, rival []byte
}

func (c codec) adapts() bool { return c.id() == format.Zstd && c.level == 0 }

// compress returns bytes that last until the next call.
func (c *compressors) compress(s search, body []byte) []byte {
	if c.bySearch[s] == nil {
		switch s {
		case usualSearch:
			c.bySearch[s] = newCompressor(c.codec)
		case noSearch:
			c.bySearch[s] = newEntropyCoder()
		case deepSearch:
			c.bySearch[s] = newCompressor(codec{name: "zstd", level: 3})
		}
	}
	c.compressed = c.bySearch[s](c.compressed, body)
	return c.compressed
}

// compressPage keeps to the effort of the last trial while the pages are like that one.
func (c *compressors) compressPage(body []byte, e *effort) []byte {
	if !c.codec.adapts() {
		return c.compress(usualSearch, body)
	}
	if e.isDue() {
		return c.try(body, e)
	}
	e.pages++
	out := c.compress(e.search, body)
	if e.search == noSearch && math.Abs(ratioOf(out, body)-e.ratio) > 0.05 { // so the values have changed
		return c.try(body, e)
	}
	return out
}

func ratioOf(compressed, body []byte) float64 {
	return float64(len(compressed)) / float64(max(len(body), 1))
}

// try finds the effort for a page, and returns its bytes.
func (c *compressors) try(body []byte, e *effort) []byte {
	const (
		// What the usual search has to save over none, and the deep one over that.
		usualDemand, deepDemand = 1.01, 0.9
		// In less than this, the usual search forgets nothing that the deep one would find.
		leastDeep = 256 << 10
	)
	usual := c.compress(usualSearch, body)
	*e = effort{search: usualSearch, ratio: ratioOf(usual, body), pages: 1}
	other, demand := noSearch, usualDemand
	if entropyOf(body) > 1.3*e.ratio {
		if len(body) < leastDeep {
			return usual
		}
		other, demand = deepSearch, deepDemand
	}
	c.compressed, c.rival = c.rival, c.compressed
	out := c.compress(other, body)
	if ratioOf(out, body) > demand*e.ratio {
		return usual
	}
	e.search, e.ratio = other, ratioOf(out, body)
	return out
}

// sampleEffort returns the effort for a page that is alone of its kind. A large one has its trial on a part.
func (c *compressors) sampleEffort(body []byte) (e effort) {
	const part = 64 << 10
	if c.codec.adapts() && len(body) > 2*part {
		c.try(body[len(body)/2:][:part], &e)
	}
	return e
}
