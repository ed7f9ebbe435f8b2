package export

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// history is the mutations of a table that the server remembers.
type history struct {
	first, last int64 // the ids of the oldest, and of the newest that is done
	isPending   bool
	isCut       bool      // there may have been some before the first
	erasures    []erasure // in their order
}

// erasure is a mutation that may have erased the values of a column, or of any if none is named.
type erasure struct {
	column    string
	newName   string // if it is a RENAME, after which a column of the old name is another
	retypes   bool
	partition string // empty if its number counts in all
	number    int64
}

// history returns none if the user may not see it.
func (s *Source) history(ctx context.Context) (h history, _ error) {
	rows, err := s.ask(ctx, "SELECT extract(mutation_id, '[0-9]+'), is_done, block_numbers.partition_id, "+
		"block_numbers.number, if(match(command, '^[(]?(CLEAR|DROP|MATERIALIZE|MODIFY|RENAME) '), command, '') "+
		"FROM system.mutations ARRAY JOIN block_numbers WHERE "+s.ofTable())
	if refused(err) {
		return h, nil
	}
	if err != nil || rows == nil {
		return h, err
	}
	var ids []int64
	for _, row := range rows {
		id, _ := strconv.ParseInt(row.Values[0], 10, 64)
		ids = append(ids, id)
		if row.Values[1] == "0" {
			h.isPending = true
		} else {
			h.last = max(h.last, id)
		}
		if e, erases := parseErasure(row.Values[4]); erases {
			e.partition = row.Values[2]
			e.number, _ = strconv.ParseInt(row.Values[3], 10, 64)
			h.erasures = append(h.erasures, e)
		}
	}
	slices.SortStableFunc(h.erasures, func(a, b erasure) int { return cmp.Compare(a.number, b.number) })
	slices.Sort(ids)
	ids = slices.Compact(ids)
	kept, err := s.mutationsKept(ctx)
	h.first, h.isCut = ids[0], kept > 0 && len(ids) >= kept
	return h, err
}

// mutationsKept returns how many finished ones the server remembers, or 0 for all.
func (s *Source) mutationsKept(ctx context.Context) (int, error) {
	const setting = "finished_mutations_to_keep"
	if _, after, found := sqltext.Cut(s.facts.engineClause, setting+" ="); found {
		return strconv.Atoi(strings.Trim(sqltext.First(after), " '"))
	}
	value, err := s.askValue(ctx, "SELECT value FROM system.merge_tree_settings WHERE name = '"+setting+"'")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(cmp.Or(value, "100"))
}

func parseErasure(command string) (e erasure, erases bool) {
	words := bareLexemes(strings.Replace(strings.TrimPrefix(command, "("), " IF EXISTS ", " ", 1))
	switch {
	case len(words) > 1 && words[1] == "TTL":
		return e, true
	case len(words) < 3 || words[1] != "COLUMN" || words[0] == "MATERIALIZE":
		return e, false
	case len(words) > 4 && words[0] == "RENAME":
		e.newName = words[4]
	}
	e.column, e.retypes = words[2], words[0] == "MODIFY"
	return e, true
}

// erased returns, by their present names, the columns of a partition that were erased since a mark,
// and whether any other may have been.
func (h history) erased(id string, was mark) (names []string, anyColumn bool) {
	anyColumn = h.isCut && h.first > was.lastMutation
	retyped := map[string]bool{}
	for _, e := range h.erasures {
		if e.number <= was.version || e.partition != "" && id != "" && e.partition != id {
			continue
		}
		// One new type is checked against the copy's values. A type in between has left no trace but this.
		if e.retypes && !retyped[e.column] {
			retyped[e.column] = true
			continue
		}
		if e.newName != "" && slices.Contains(names, e.column) {
			names = append(names, e.newName)
		}
		names, anyColumn = append(names, e.column), anyColumn || e.column == ""
	}
	return names, anyColumn
}
