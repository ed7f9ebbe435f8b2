package export

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/cmd/internal/digest"
	"github.com/ch-arrow/charrow/internal/lake"
	"github.com/ch-arrow/charrow/internal/sqltext"
)

// A partition that has lost rows and gained as many others looks, by its count and digest, like one that was updated.
// But no UPDATE can change a column of the sorting key or the partition key. So a row of a copy is still in the table
// only if its key is.

// maxKeys is how many keys are held at once.
const maxKeys = 1 << 19

// Lacking returns the partitions that no longer have some row of their copies.
// It can tell only for a table with a key, and passes over copies that are damaged.
func (p *Partitions) Lacking(ctx context.Context, copies []Copy) ([]string, error) {
	if !p.stored.isMergeTree() {
		return nil, nil
	}
	// A column with a TTL counts as a part of the key, as a row whose value has expired must not replace one that has it.
	expiring, expired, err := p.columnTTLs(ctx)
	if err != nil {
		return nil, err
	}
	key := p.keyColumns()
	if !p.stored.collapses() || expiring == nil || copies == nil {
		return p.LackingIn(ctx, copies, slices.Concat(key, expiring))
	}
	// Where rows replace each other every day, that would refuse each update. So it waits for the first to expire.
	var ids []string
	for _, c := range copies {
		ids = append(ids, c.ID)
	}
	expiredRows, err := p.count(ctx, p.source.from(append(p.among(ids), expired)...))
	if err != nil && !refused(err) {
		return nil, err
	}
	var fresh, aged []Copy
	for _, c := range copies {
		if err == nil && expiredRows[c.ID] == 0 {
			fresh = append(fresh, c)
		} else {
			aged = append(aged, c)
		}
	}
	ofFresh, freshErr := p.LackingIn(ctx, fresh, key)
	ofAged, agedErr := p.LackingIn(ctx, aged, slices.Concat(key, expiring))
	return append(ofFresh, ofAged...), cmp.Or(freshErr, agedErr)
}

// LackingIn is Lacking by the named columns, in the place of the key.
func (p *Partitions) LackingIn(ctx context.Context, copies []Copy, names []string) (ids []string, _ error) {
	for len(copies) > 0 {
		batch := firstBatch(copies)
		copies = copies[len(batch):]
		key := slices.DeleteFunc(slices.Clone(batch[0].Columns), func(c digest.Column) bool {
			return !slices.Contains(names, c.Name) || !slices.ContainsFunc(p.Columns, func(now digest.Column) bool {
				return now.Name == c.Name && now.Type.String() == c.Type.String()
			})
		})
		if len(key) == 0 {
			continue
		}
		lacking, err := p.lackingBy(ctx, key, batch)
		if err != nil {
			return nil, err
		}
		ids = append(ids, lacking...)
	}
	return ids, nil
}

// firstBatch returns one copy, or more if they were written alike and are small enough to share a query.
func firstBatch(copies []Copy) []Copy {
	var rows int64
	for i, c := range copies {
		rows += c.Rows
		if i > 0 && (rows > maxKeys || !sameSlice(c.Columns, copies[0].Columns)) {
			return copies[:i]
		}
	}
	return copies
}

func sameSlice(a, b []digest.Column) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

// keyColumns returns those that a row keeps.
func (p *Partitions) keyColumns() (names []string) {
	if p.stored.collapses() { // a row may give way to any other for which the key has the same value
		return p.stored.sortedBy()
	}
	lexemes := sqltext.Lexemes(p.stored.sortingKey + ", " + p.stored.partitionKey)
	for i, lexeme := range lexemes {
		if i+1 == len(lexemes) || lexemes[i+1] != "(" {
			names = append(names, bare(lexeme))
		}
	}
	return names
}

// columnTTLs returns the columns that have a TTL, and a condition for rows in which one has expired.
// That looks a day ahead, as values may expire while they are exported.
func (p *Partitions) columnTTLs(ctx context.Context) (names []string, expired string, _ error) {
	described, err := p.source.ask(ctx, "DESCRIBE TABLE "+p.stored.String())
	if refused(err) {
		return nil, "", nil
	}
	var conditions []string
	for _, column := range described {
		if expiry := column.named("ttl_expression"); expiry != "" {
			names = append(names, column.named("name"))
			conditions = append(conditions, "("+expiry+") <= now() + INTERVAL 1 DAY")
		}
	}
	return names, "(" + strings.Join(conditions, " OR ") + ")", err
}

func (p *Partitions) lackingBy(ctx context.Context, key []digest.Column, copies []Copy) (lacking []string, _ error) {
	plan, err := digest.New(key, digest.AsStored)
	if err != nil {
		return nil, err
	}
	ids, sought := make([]string, len(copies)), make([]keySet, len(copies))
	for i, c := range copies {
		ids[i], sought[i] = c.ID, keySet{rows: map[uint64]int64{}, bound: math.MaxUint64}
		_, err := c.Digest(ctx, plan.Watched(sought[i].add))
		if errors.Is(err, lake.ErrDamaged) {
			clear(sought[i].rows)
		} else if err != nil {
			return nil, err
		}
	}
	collapses := p.stored.collapses()
	if err := p.eachRow(ctx, plan, ids, func(at uint32, hash uint64) { sought[at].take(hash, collapses) }); err != nil {
		return nil, err
	}
	for i, id := range ids {
		if len(sought[i].rows) > 0 {
			lacking = append(lacking, id)
		}
	}
	return lacking, nil
}

// keySet counts rows by the hashes of their keys. Of more than maxKeys, it keeps a sample: those up to a bound.
type keySet struct {
	rows  map[uint64]int64
	bound uint64
}

func (k *keySet) add(hash uint64) {
	if hash > k.bound {
		return
	}
	k.rows[hash]++
	for len(k.rows) > maxKeys {
		k.bound /= 2
		maps.DeleteFunc(k.rows, func(hash uint64, _ int64) bool { return hash > k.bound })
	}
}

// take removes one row of a key, or all of them.
func (k *keySet) take(hash uint64, all bool) {
	switch {
	case hash > k.bound:
	case all || k.rows[hash] <= 1:
		delete(k.rows, hash)
	default:
		k.rows[hash]--
	}
}
