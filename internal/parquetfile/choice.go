package parquetfile

import (
	"bytes"
	"math"
	"slices"
	"sort"

	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/kernel"
)

const (
	sampleValues = 8192
	sampleBytes  = 32 << 10
	// A small chunk gets a smaller sample, so that choosing stays a small part of its cost.
	sampleShare, leastSample = 64, 2048
	// A costlier encoding must save this much.
	worthwhile = 0.93
	// A dictionary of strings may be this much larger, as it spares the compressor most of its work.
	stringDictionaryAllowance = 1.15
	// So does one of few numbers, which may take this many more bytes for each value.
	fewEntries, fewEntriesAllowance = 256, 0.125
	// One of numbers that outgrows the cache is slow to build and to read, so it must save a good deal.
	cachedEntries         = 1 << 17
	largeDictionaryDemand = 0.7
)

// mostNew is the greatest share of a chunk that its dictionary may hold.
const mostNew = 0.625

// choice is how a column chunk is encoded.
type choice struct {
	encoding format.Encoding // without a dictionary
	entries  int             // expected in the dictionary, or 0 for none
	values   int             // expected in the chunk
}

// choose makes the choice for a chunk from a segment, or keeps a recent one for a chunk of a like size.
// It reports false if that has too few values to go by, and more may follow.
func (e *encoder) choose(w *worker, s *segment, first bool) bool {
	const enough, maxAge = 64, 1 << 18
	reached := 0
	for _, part := range s.parts {
		reached += e.reach(part).count()
	}
	reached = int(min(float64(reached)*float64(s.groupRows)/float64(s.rows), math.MaxInt32))
	if first && e.age > 0 && e.age < maxAge && reached > e.reached/2 && reached/2 < e.reached {
		e.age += reached
		return true
	}
	var v values
	var p *page
	for rest := slices.Clone(s.parts); len(rest) > 0 && v.n == 0; {
		p, rest = e.cutPage(rest, pageBytes)
		v = w.loadValues(e.leaf, p)
	}
	sparse := v.n < enough && v.n < p.entries
	if sparse && !s.last && e.physical != format.Boolean {
		return false
	}
	total := int(float64(reached) * float64(v.n) / float64(p.entries))
	e.choice = w.choose(e.leaf, v, max(v.n, total))
	e.reached, e.age = reached, reached
	if e.shunning > 0 {
		e.choice.entries = 0
	}
	if v.n < enough {
		e.age = 0
	}
	return true
}

// choose tries each encoding on the start of the first page of a chunk, which has about total values.
func (w *worker) choose(l *leaf, page values, total int) choice {
	v := w.text(l, page.first(sampleValues, l.width))
	if v.n < 2 || l.physical == format.Boolean || v.n == total && len(v.bytes()) < tinyBytes {
		return choice{encoding: format.Plain}
	}
	best := choice{values: total}
	cost, tried := math.Inf(1), max(total/sampleShare, leastSample)
	for _, encoding := range l.candidates {
		if c := w.cost(l, encoding, v.first(tried, l.width)); c < cost*worthwhile {
			best.encoding, cost = encoding, c
		}
	}

	entries := w.expectEntries(l, v, total)
	isDoubtful := entries > 8*sampleValues && float64(entries) <= mostNew*float64(total) // as it saw few repeats
	if isDoubtful && page.n > v.n {
		entries = w.expectEntries(l, page.first(4*sampleValues, l.width), total)
		w.expectEntries(l, v, total)
	}
	d, numbers := &w.sample, w.numbers
	switch {
	case float64(entries) > mostNew*float64(total):
		return best
	case v.offsets != nil:
		cost *= stringDictionaryAllowance
	case entries <= fewEntries:
		cost += fewEntriesAllowance
	case entries > cachedEntries:
		cost *= largeDictionaryDemand
	}
	numbers = numbers[:min(tried, v.n)]
	indexCost := float64(len(w.compress(w.encodeNumbers(numbers, d.Len), sampleMatches))) / float64(len(numbers))
	indexCost *= float64(indexWidth(entries)) / float64(indexWidth(d.Len))
	room := (cost - indexCost) * float64(total) / float64(entries) // for each entry
	uncompressed := float64(len(d.Data)/d.Len + 4)
	if room > uncompressed || room > 0 && room > w.cost(l, format.Plain, entriesOf(d, l).first(tried, l.width)) {
		best.entries = entries
	}
	return best
}

// expectEntries returns how many distinct ones to expect in total values that start with v.
// It leaves those of v in the worker's sample, and their numbers in its numbers.
func (w *worker) expectEntries(l *leaf, v values, total int) int {
	w.sample.Reset(v.n)
	w.numbers = appendNumbers(w.numbers[:0], &w.sample, l, v)
	byGrowth := extrapolate(int(kernel.Max(w.numbers[:v.n/2]))+1, w.sample.Len, 2*float64(total)/float64(v.n))

	w.marks = kernel.WithLen(w.marks, w.sample.Len)
	clear(w.marks)
	for _, number := range w.numbers {
		w.marks[number] = min(w.marks[number]+1, 3)
	}
	once, twice := bytes.Count(w.marks, []byte{1}), bytes.Count(w.marks, []byte{2})
	return max(byGrowth, w.sample.Len+unseen(once, twice, float64(total-v.n)/float64(v.n)))
}

// unseen returns the new values to expect in so many more samples, from how many occur once and twice in the first.
// This is Chao's estimate. It knows a long tail, which a few common values hide from extrapolate.
func unseen(once, twice int, samples float64) int {
	if once == 0 {
		return 0
	}
	all := float64(once) * float64(once) / float64(2*(twice+1))
	return int(all * (1 - math.Exp(-samples*float64(once)/all)))
}

// cost returns the compressed bytes of one value, from a sample of v.
func (w *worker) cost(l *leaf, encoding format.Encoding, v values) float64 {
	isEnough := func(i int) bool { return len(v.first(i+1, l.width).bytes()) >= sampleBytes }
	v = v.first(1+sort.Search(min(v.n, sampleValues), isEnough), l.width)
	encoded := w.encode(l, encoding, v)
	sample := encoded[:min(len(encoded), 2*sampleBytes)]
	return ratioOf(w.compress(sample, sampleMatches), sample) * float64(len(encoded)) / float64(v.n)
}

// extrapolate returns the distinct values to expect in the given number of
// stretches, from those in the first one and the first two. Each stretch is
// taken to bring new values in the same proportion to the one before.
// With 100 in one and 150 in two, four stretches have 100 + 50 + 25 + 12.
func extrapolate(inOne, inTwo int, stretches float64) int {
	decay := float64(inTwo-inOne) / float64(inOne)
	if decay >= 1 {
		return int(float64(inTwo) * stretches / 2)
	}
	return max(inTwo, int(float64(inOne)*(1-math.Pow(decay, stretches))/(1-decay)))
}
