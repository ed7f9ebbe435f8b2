package export

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/internal/sqltext"
)

// mark is the state of a partition when it was copied. It tells later whether other values may come from a loss,
// and not from an UPDATE or a merge.
type mark struct {
	// firstBlock stays through merges and mutations. A partition that is dropped or replaced gets another,
	// unless the server has loaded the table again in between.
	firstBlock int64
	// version is the number of the last mutation that all parts have had.
	version int64
	// due is the Unix time at which the first row expires.
	due int64
	// ttls is a hash of the table's.
	ttls string
	// lastMutation is the id of the table's.
	lastMutation int64

	// mutatedTo is the number of the last mutation that any part has had, or is yet to have. It is not stored.
	mutatedTo int64
}

const markFormat = "%d %d %d %q %d"

// Mark returns what a Copy of a partition must remember, as of the last call of Hints. It is "" if nothing is known.
func (p *Partitions) Mark(id string) string {
	m, known := p.marks[id]
	if !known {
		return ""
	}
	return fmt.Sprintf(markFormat, m.firstBlock, m.version, m.due, m.ttls, m.lastMutation)
}

func (p *Partitions) takeMarks(ctx context.Context, parts []part) error {
	_, expired, err := p.columnTTLs(ctx)
	if err != nil {
		return err
	}
	p.history, err = p.source.history(ctx)
	blank := mark{
		firstBlock: math.MaxInt64, version: math.MaxInt64, due: math.MaxUint32,
		ttls: changes.Hash(append(p.stored.ttlRules(), expired)...), lastMutation: p.history.last,
	}
	if p.history.isPending {
		blank.mutatedTo = math.MaxInt64
	}
	allExpire := p.stored.expiresEveryRow()
	p.marks = map[string]mark{}
	for _, part := range parts {
		m := cmp.Or(p.marks[part.partition], blank)
		if part.isPatch {
			m.mutatedTo = math.MaxInt64
		} else if part.version != part.firstBlock {
			m.mutatedTo = max(m.mutatedTo, part.version)
		}
		if part.rows > 0 { // the server removes an empty part in its own time
			m.firstBlock, m.version = min(m.firstBlock, part.firstBlock), min(m.version, part.version)
			if part.due > 0 || allExpire { // a part from before the TTL does not know its time, which may have come
				m.due = min(m.due, part.due)
			}
		}
		p.marks[part.partition] = m
	}
	return err
}

// suspects returns the columns of a copy whose values the table may have lost since its Mark.
func (p *Partitions) suspects(c Copy) (names []string) {
	now, known := p.marks[c.ID]
	if !known {
		return nil
	}
	var was mark
	_, err := fmt.Sscanf(c.Mark, markFormat, &was.firstBlock, &was.version, &was.due, &was.ttls, &was.lastMutation)
	isMutated := now.mutatedTo > was.version
	erased, anyErased := p.history.erased(c.ID, was)
	all := err != nil || now.firstBlock != was.firstBlock || now.ttls != was.ttls || was.due <= time.Now().Unix() ||
		isMutated && anyErased
	// Without a mutation, only the engine can update a value. This finds a refill that has got the same block numbers.
	noUpdates := !isMutated && !p.stored.collapses() && !c.Rewritten
	for _, column := range p.Columns {
		isIt := func(name string) bool { return strings.HasPrefix(column.Name+".", name+".") } // or a part of a Nested
		isSteady := column.IsSteady() && !slices.Contains(p.source.defaulted, column.Name)
		if all || noUpdates && isSteady || slices.ContainsFunc(erased, isIt) {
			names = append(names, column.Name)
		}
	}
	return names
}

// ttlRules returns the rules that delete or group rows, cut at each comma.
func (t table) ttlRules() (rules []string) {
	clause, _, _ := sqltext.Cut(t.engineClause, "SETTINGS")
	for _, rest, more := sqltext.Cut(clause, "TTL"); more; {
		var rule string
		rule, rest, more = sqltext.Cut(rest, ",")
		if action, _, _ := sqltext.Cut(rule, "WHERE"); !sqltext.Has(action, "TO") && !sqltext.Has(action, "RECOMPRESS") {
			rules = append(rules, rule)
		}
	}
	return rules
}

// expiries returns the times at which the rules apply, and any keys that they group by.
func (t table) expiries() (expressions []string) {
	for _, rule := range t.ttlRules() {
		rule, _, _ = sqltext.Cut(rule, "WHERE")
		rule, _, _ = sqltext.Cut(rule, "SET")
		if !sqltext.Has(rule, "=") { // a further assignment of a SET
			expressions = append(expressions, rule)
		}
	}
	return expressions
}

// expiresEveryRow reports whether a rule deletes rows without a condition.
func (t table) expiresEveryRow() bool {
	for _, rule := range t.ttlRules() {
		if sqltext.Has(rule, "GROUP BY") { // what follows may be its keys and assignments
			return false
		}
		if !sqltext.Has(rule, "WHERE") {
			return true
		}
	}
	return false
}
