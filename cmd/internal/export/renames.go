package export

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/ch-arrow/charrow/cmd/internal/digest"
	"github.com/ch-arrow/charrow/internal/lake"
)

// Copy is a partition as an archive has it.
type Copy struct {
	ID      string
	Rows    int64
	Columns []digest.Column
	// Mark is what [Partitions.Mark] gave when it was written.
	Mark string
	// Rewritten says that another writer has been at its files, so they may have other values than it had then.
	Rewritten bool
	// Digest reads the columns of a plan from its files.
	Digest func(context.Context, *digest.Plan) (digest.Sum, error)
}

// maxWitnesses is how many partitions may have other values before a column is given up.
const maxWitnesses = 3

// Renamed returns the new name of each column that the table has renamed since the copies were written.
// They have the same columns. A server keeps no lasting record of a rename, and one looks like a column that was
// dropped and another that was added. So a new column counts as an old one if it has its type, and in some partitions
// its values. Those must vary: a column that is no longer filled looks like any that has just been added.
func (p *Partitions) Renamed(ctx context.Context, copies []Copy) (map[string]string, error) {
	if len(copies) == 0 {
		return nil, nil
	}
	gone, added := without(copies[0].Columns, p.Columns), without(p.Columns, copies[0].Columns)
	if len(gone) == 0 || len(added) == 0 {
		return nil, nil
	}
	rows, _, err := p.Count(ctx, nil)
	if err != nil {
		return nil, err
	}
	copies = slices.DeleteFunc(slices.Clone(copies), func(c Copy) bool { return c.Rows == 0 || c.Rows != rows[c.ID] })
	names := map[string]string{}
	for _, before := range gone {
		for i, now := range added {
			same, err := p.haveSameValues(ctx, copies, before, now)
			if err != nil {
				return nil, err
			}
			if same {
				names[before.Name], added = now.Name, slices.Delete(added, i, i+1)
				break
			}
		}
	}
	p.renamed = names
	return names, nil
}

func without(columns, others []digest.Column) []digest.Column {
	named := map[string]bool{}
	for _, c := range others {
		named[c.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(columns), func(c digest.Column) bool { return named[c.Name] })
}

func (p *Partitions) haveSameValues(ctx context.Context, copies []Copy, before, now digest.Column) (bool, error) {
	if before.Type.String() != now.Type.String() {
		return false, nil
	}
	now.Origin = before.Origin // in the forms of the files
	ofFiles, err := digest.New([]digest.Column{before}, digest.AsStored)
	if err != nil {
		return false, err
	}
	ofTable, err := digest.New([]digest.Column{now}, digest.AsStored)
	if err != nil {
		return false, err
	}
	var agreed []uint64 // the least and the greatest hash of each partition that has the same values
	differing := 0
	for _, c := range copies {
		sums, err := p.DigestsBy(ctx, ofTable, []string{c.ID})
		if err != nil {
			return false, err
		}
		least, greatest := uint64(math.MaxUint64), uint64(0)
		sum, err := c.Digest(ctx, ofFiles.Watched(func(hash uint64) {
			least, greatest = min(least, hash), max(greatest, hash)
		}))
		switch {
		case err != nil && !errors.Is(err, lake.ErrDamaged):
			return false, err
		case err == nil && sum == sums[c.ID]:
			agreed = slices.Compact(append(agreed, least, greatest))
		default:
			differing++
		}
		if len(agreed) > 1 || differing == maxWitnesses {
			break
		}
	}
	return len(agreed) > 1, nil
}
