package partition

import "github.com/ch-arrow/charrow/internal/column"

const (
	// smallPiece is the rows below which a piece costs more to hand over than to copy.
	smallPiece = 512
	// gatherBytes is about how many packed bytes are handed over at once.
	gatherBytes = 1 << 20
)

// gatherer joins the small and the spilled pieces of one partition at a time, for its series.
type gatherer struct {
	series *series
	rows   *unpacked
	size   int
	packed []byte
}

// addPacked takes the pieces in g.packed.
func (g *gatherer) addPacked() error {
	if g.size+len(g.packed) > gatherBytes { // so a large piece is alone, and its offsets still fit
		if err := g.flush(); err != nil {
			return err
		}
	}
	for rest := g.packed; len(rest) > 0; {
		before := len(rest)
		rest = g.rows.addPiece(rest)
		g.size += before - len(rest)
		if g.size < gatherBytes {
			continue
		}
		if err := g.flush(); err != nil {
			return err
		}
	}
	return nil
}

// add lends the series a large piece's memory.
func (g *gatherer) add(p piece) (err error) {
	if p.hi-p.lo < smallPiece {
		g.packed, err = pack(g.packed[:0], []piece{p})
		if err != nil {
			return err
		}
		return g.addPacked()
	}
	if err := g.flush(); err != nil {
		return err
	}
	return g.write(p.slice)
}

func (g *gatherer) flush() error {
	if g.size == 0 {
		return nil
	}
	g.size = 0
	return g.write(func(memory *column.Owner) (*column.Column, error) { return memory.Make(g.rows.take) })
}

func (g *gatherer) write(makeRows func(memory *column.Owner) (*column.Column, error)) error {
	memory := g.series.newLoan()
	defer memory.release()
	rows, err := makeRows(&memory.Owner)
	if err != nil {
		return err
	}
	return g.series.write(rows, memory)
}

func pack(dst []byte, pieces []piece) ([]byte, error) {
	var scratch column.Owner
	defer scratch.Release()
	return column.Try(&scratch, func(a *column.Arena) ([]byte, error) {
		for _, p := range pieces {
			dst = p.pack(a, dst)
		}
		return dst, nil
	})
}
