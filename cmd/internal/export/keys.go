package export

import (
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

// Lacking returns the partitions that no longer have some row of their copies, or a value that no UPDATE has changed.
// It passes over copies that are damaged. It fails if the selection leaves out what a copy has.
func (p *Partitions) Lacking(ctx context.Context, copies []Copy) (ids []string, _ error) {
	var fitting []Copy
	for _, c := range copies {
		if err := p.checkSelection(c); err != nil {
			return nil, err
		}
		fits, err := p.fits(ctx, c)
		switch {
		case err != nil:
			return nil, err
		case fits:
			fitting = append(fitting, c)
		default:
			ids = append(ids, c.ID)
		}
	}
	if fitting == nil || !p.stored.isMergeTree() {
		return ids, nil
	}
	keys, err := p.keysOf(ctx, fitting)
	if err != nil {
		return nil, err
	}
	for len(fitting) > 0 {
		key := keys[fitting[0].ID]
		hasKey := func(c Copy) bool { return slices.Equal(keys[c.ID], key) }
		alike := slices.DeleteFunc(slices.Clone(fitting), func(c Copy) bool { return !hasKey(c) })
		lacking, err := p.LackingIn(ctx, alike, key)
		if err != nil {
			return nil, err
		}
		ids, fitting = append(ids, lacking...), slices.DeleteFunc(fitting, hasKey)
	}
	return ids, nil
}

// keysOf returns for each copy the columns in which the table must still have its rows.
func (p *Partitions) keysOf(ctx context.Context, copies []Copy) (map[string][]string, error) {
	// A column with a TTL counts as a part of the key, as a row whose value has expired must not replace one that has it.
	expiring, expired, err := p.columnTTLs(ctx)
	if err != nil {
		return nil, err
	}
	// Where rows replace each other every day, that would refuse each update. So it waits for the first to expire.
	var expiredRows map[string]int64
	waits := p.stored.collapses() && expiring != nil
	if waits {
		var ids []string
		for _, c := range copies {
			ids = append(ids, c.ID)
		}
		expiredRows, err = p.count(ctx, p.source.from(append(p.among(ids), expired)...))
		waits = err == nil
	}
	if err != nil && !refused(err) {
		return nil, err
	}
	keys, kept := map[string][]string{}, p.keyColumns()
	for _, c := range copies {
		keys[c.ID] = slices.Concat(kept, p.suspects(c))
		if !waits || expiredRows[c.ID] > 0 {
			keys[c.ID] = append(keys[c.ID], expiring...)
		}
	}
	return keys, nil
}

// LackingIn returns the partitions that no longer have some row of their copies in the named columns.
func (p *Partitions) LackingIn(ctx context.Context, copies []Copy, names []string) (ids []string, _ error) {
	for len(copies) > 0 {
		batch := firstBatch(copies)
		copies = copies[len(batch):]
		var inFiles, inTable []digest.Column
		for _, was := range batch[0].Columns {
			now, found := p.successor(was)
			read, isComparable := readAs(was, now)
			if found && isComparable && slices.Contains(names, now.Name) {
				inFiles = append(inFiles, read)
				inTable = append(inTable, digest.Column{Name: now.Name, Origin: read.Origin})
			}
		}
		if inFiles == nil {
			continue
		}
		lacking, err := p.lackingBy(ctx, inFiles, inTable, batch)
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
	// The time at which a row expires tells it from a later one with the same sorting key.
	clauses := append(p.stored.expiries(), p.stored.sortingKey, p.stored.partitionKey)
	lexemes := sqltext.Lexemes(strings.Join(clauses, ", "))
	for i, lexeme := range lexemes {
		if i+1 == len(lexemes) || lexemes[i+1] != "(" {
			names = append(names, unquoted(lexeme))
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
		if expiry := column.Named("ttl_expression"); expiry != "" {
			names = append(names, column.Named("name"))
			conditions = append(conditions, "("+expiry+") <= now() + INTERVAL 1 DAY")
		}
	}
	return names, "(" + strings.Join(conditions, " OR ") + ")", err
}

func (p *Partitions) lackingBy(
	ctx context.Context, inFiles, inTable []digest.Column, copies []Copy,
) (lacking []string, _ error) {
	ofFiles, err := digest.New(inFiles, digest.AsStored)
	if err != nil {
		return nil, err
	}
	plan, err := digest.New(inTable, digest.AsStored)
	if err != nil {
		return nil, err
	}
	ids, sought := make([]string, len(copies)), make([]keySet, len(copies))
	for i, c := range copies {
		ids[i], sought[i] = c.ID, keySet{rows: map[uint64]int64{}, bound: math.MaxUint64}
		_, err := c.Digest(ctx, ofFiles.Watched(sought[i].add))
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
