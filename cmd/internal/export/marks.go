package export

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/internal/sqltext"
)

// mark is the state of a partition when it was copied. It tells later whether other values may come from a loss,
// and not from an UPDATE or a merge.
type mark struct {
	// firstBlock stays through merges and mutations. A partition that is dropped or replaced gets another.
	firstBlock int64
	// version is the number of the last mutation that all parts have had.
	version int64
	// due is the Unix time at which the first row expires.
	due int64
	// ttls is a hash of the table's.
	ttls string
}

const markFormat = "%d %d %d %q"

// Mark returns what a Copy of a partition must remember, as of the last call of Hints. It is "" if nothing is known.
func (p *Partitions) Mark(id string) string {
	m, known := p.marks[id]
	if !known {
		return ""
	}
	return fmt.Sprintf(markFormat, m.firstBlock, m.version, m.due, m.ttls)
}

func (p *Partitions) takeMarks(ctx context.Context, parts []part) error {
	_, expired, err := p.columnTTLs(ctx)
	ttls := changes.Hash(append(p.stored.rowTTLs(), expired)...)
	p.marks = map[string]mark{}
	for _, part := range parts {
		if part.isPatch {
			continue
		}
		m := cmp.Or(p.marks[part.partition], mark{math.MaxInt64, math.MaxInt64, math.MaxUint32, ttls})
		m.firstBlock, m.version = min(m.firstBlock, part.firstBlock), min(m.version, part.version)
		m.due = min(m.due, cmp.Or(part.due, m.due))
		p.marks[part.partition] = m
	}
	return err
}

// erasure is a mutation that may have erased the values of a column, or of any if none is named.
type erasure struct {
	column    string
	partition string // empty if its number counts in all
	number    int64
}

// erasures returns those that the server remembers.
func (p *Partitions) erasures(ctx context.Context) (found []erasure, _ error) {
	if len(p.marks) == 0 {
		return nil, nil
	}
	rows, err := p.source.ask(ctx, "SELECT command, block_numbers.partition_id, block_numbers.number "+
		"FROM system.mutations ARRAY JOIN block_numbers WHERE match(command, '^[(]?(CLEAR|DROP|MATERIALIZE) ') AND "+
		p.source.ofTable())
	if refused(err) {
		return nil, nil
	}
	for _, row := range rows {
		e := erasure{partition: row.Values[1]}
		e.number, _ = strconv.ParseInt(row.Values[2], 10, 64)
		command := strings.Replace(strings.TrimPrefix(row.Values[0], "("), " IF EXISTS ", " ", 1)
		switch words := bareLexemes(command); {
		case len(words) > 1 && words[1] == "TTL":
			found = append(found, e)
		case len(words) > 2 && words[1] == "COLUMN" && words[0] != "MATERIALIZE":
			e.column = words[2]
			found = append(found, e)
		}
	}
	return found, err
}

// suspects returns the columns of a copy whose values the table may have lost since its Mark.
func (p *Partitions) suspects(c Copy, erasures []erasure) (names []string) {
	var was mark
	_, err := fmt.Sscanf(c.Mark, markFormat, &was.firstBlock, &was.version, &was.due, &was.ttls)
	now, known := p.marks[c.ID]
	if err != nil || !known {
		return nil
	}
	all := now.firstBlock != was.firstBlock || now.ttls != was.ttls || was.due <= time.Now().Unix()
	for _, column := range p.Columns {
		erases := func(e erasure) bool {
			isLater := e.number > was.version && (e.partition == "" || c.ID == "" || e.partition == c.ID)
			isPart := strings.HasPrefix(column.Name, e.column+".") // of a Nested
			return isLater && (e.column == "" || e.column == column.Name || isPart)
		}
		if all || slices.ContainsFunc(erasures, erases) {
			names = append(names, column.Name)
		}
	}
	return names
}

// rowTTLs returns the rules that delete or group rows, without their conditions, and cut at each comma.
func (t table) rowTTLs() (rules []string) {
	clause, _, _ := sqltext.Cut(t.engineClause, "SETTINGS")
	for _, rest, more := sqltext.Cut(clause, "TTL"); more; {
		var rule string
		rule, rest, more = sqltext.Cut(rest, ",")
		rule, _, _ = sqltext.Cut(rule, "WHERE")
		if !sqltext.Has(rule, "TO") && !sqltext.Has(rule, "RECOMPRESS") {
			rules = append(rules, rule)
		}
	}
	return rules
}
