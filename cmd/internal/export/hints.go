package export

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/internal/sqltext"
)

// part is an active part of a table.
type part struct {
	partition, name, checksum string
	rows                      int64 // deleted ones included; 0 for a patch
	isPatch                   bool
	firstBlock, version       int64
	due                       int64 // the Unix time at which its first row expires, or 0
}

// parts returns none if the table has none, or the user may not see them.
func (p *Partitions) parts(ctx context.Context) (parts []part, _ error) {
	s := p.source
	if !s.facts.isMergeTree() {
		return nil, nil
	}
	rows, err := s.ask(ctx, "SELECT partition_id, name, hash_of_all_files, rows, min_block_number, data_version, "+
		"toUInt32(arrayMin(arrayFilter(t -> t > 0, arrayConcat([delete_ttl_info_min], `rows_where_ttl_info.min`, "+
		"`group_by_ttl_info.min`)))) FROM system.parts WHERE active AND "+s.ofTable())
	if refused(err) {
		return nil, nil
	}
	for _, row := range rows {
		found := part{partition: row.Values[0], name: row.Values[1], checksum: row.Values[2]}
		for i, number := range []*int64{&found.rows, &found.firstBlock, &found.version, &found.due} {
			*number, _ = strconv.ParseInt(row.Values[3+i], 10, 64)
		}
		// The patch of a lightweight UPDATE is in a partition of its own: patch-HASH-ID.
		if rest, isPatch := strings.CutPrefix(found.partition, "patch-"); isPatch {
			_, found.partition, _ = strings.Cut(rest, "-")
			found.rows, found.isPatch = 0, true
		}
		if !p.ByPartition {
			found.partition = ""
		}
		parts = append(parts, found)
	}
	return parts, err
}

func (s *Source) ofTable() string {
	return "database = " + sqltext.String(s.facts.Database) + " AND table = " + sqltext.String(s.facts.Name)
}

// storedRows counts rows that the user may not read too. It returns nil if it cannot.
func (p *Partitions) storedRows(ctx context.Context) (map[string]int64, error) {
	parts, err := p.parts(ctx)
	if parts == nil || err != nil {
		return nil, err
	}
	rows := map[string]int64{}
	for _, part := range parts {
		rows[part.partition] += part.rows
	}
	return rows, nil
}

// Hints returns for each partition a hash of its parts, and of all else that decides what a SELECT makes of them.
func (p *Partitions) Hints(ctx context.Context) (map[string]string, error) {
	parts, err := p.parts(ctx)
	if parts == nil || err != nil {
		return nil, err
	}
	if err := p.takeMarks(ctx, parts); err != nil {
		return nil, err
	}
	common, err := p.circumstances(ctx)
	if common == "" || err != nil {
		return nil, err
	}
	slices.SortFunc(parts, func(a, b part) int { return strings.Compare(a.name, b.name) })
	texts := map[string][]string{}
	for _, part := range parts {
		texts[part.partition] = append(texts[part.partition], part.name, part.checksum)
	}
	if p.source.crossesPartitions() {
		common = changes.Hash(common, fmt.Sprint(texts))
	}
	hints := map[string]string{}
	for id := range texts {
		hints[id] = changes.Hash(append(texts[id], common)...)
	}
	return hints, nil
}

// circumstances returns a hash of what counts beside the parts, or "" if that cannot be told.
func (p *Partitions) circumstances(ctx context.Context) (string, error) {
	s := p.source
	// A part that lacks a column gets its values from the definition.
	definition, err := s.createStatement(ctx)
	if err != nil || definition == "" || s.readsAlias {
		return "", err
	}
	_, definition, _ = strings.Cut(definition, "(") // without the name

	pending, err := s.ask(ctx, "SELECT mutation_id FROM system.mutations WHERE NOT is_done AND "+s.ofTable())
	if err != nil && !refused(err) {
		return "", err
	}
	if err != nil && s.isOn("apply_mutations_on_fly") {
		return "", nil
	}
	texts := []string{definition, strconv.FormatBool(s.isFinal())}
	for _, row := range pending {
		texts = append(texts, row.Values[0])
	}
	for _, name := range slices.Sorted(maps.Keys(p.Identity)) {
		if strings.HasPrefix(name, "setting.") {
			texts = append(texts, name, p.Identity[name])
		}
	}
	return changes.Hash(texts...), nil
}
