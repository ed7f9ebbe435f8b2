package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/cmd/internal/digest"
	"github.com/ch-arrow/charrow/internal/lake"
	"github.com/ch-arrow/charrow/typemap"
)

// Partitions is a Source by partition, for an archive that follows it. It is a [changes.Table].
type Partitions struct {
	// ByPartition is false for a source that has only one, with the empty id.
	ByPartition bool
	// Schema is that of the rows. Columns are its fields, without those that are computed.
	Schema  *arrow.Schema
	Columns []digest.Column
	Terms   changes.Terms
	// Identity is as in a lake.Source.
	Identity map[string]string

	source   *Source
	planner  *planner
	stored   table // the source's, or the one behind it if it is Distributed and that can be seen
	filtered bool  // the server may add conditions for this user
	marks    map[string]mark
	history  history
	renamed  map[string]string // as Renamed has found them
}

// Partitions returns s by partition.
func (s *Source) Partitions(ctx context.Context) (*Partitions, error) {
	switch {
	case s.facts.isStream():
		return nil, fmt.Errorf("reading a %s table uses its rows up, so it cannot be compared", s.facts.engine)
	case s.givenCut() != "":
		return nil, fmt.Errorf("the setting %s could cut the rows short; leave it out", s.givenCut())
	case s.isOn(skipShards) && s.profile.Given(skipShards) && !s.facts.isLocal():
		return nil, fmt.Errorf("with %s, rows that are missing cannot be told from rows that are gone", skipShards)
	}
	empty, err := s.Head(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer empty.Release()
	p := &Partitions{Schema: empty.Schema(), source: s, planner: &planner{Source: s, slices: 1}}
	for _, field := range p.Schema.Fields() {
		if slices.Contains(s.computedNames(), field.Name) {
			continue
		}
		origin, _ := typemap.OriginOf(field) // every field of a result has one
		p.Columns = append(p.Columns, digest.Column{Name: field.Name, Origin: origin})
	}
	p.ByPartition, err = s.hasPartitions(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.findTerms(ctx); err != nil {
		return nil, err
	}
	return p, p.lookBehind(ctx)
}

// lookBehind takes from a shard's table what the Distributed one over it does not tell. That stays out of the
// Identity, as another slice may ask a server that is no shard.
func (p *Partitions) lookBehind(ctx context.Context) error {
	s := p.source
	p.stored = s.facts
	if !s.facts.isDistributed() {
		return nil
	}
	p.filtered = p.filtered || s.isOn("additional_table_filters")
	members, err := s.behind(ctx, s.facts)
	if err != nil || len(members) != 1 {
		return err
	}
	p.stored = members[0]
	p.Terms.PartitionKey = changes.Hash(conceal(p.stored.partitionKey))
	filters, err := (&audit{Source: s}).filtersOf(ctx, p.stored)
	if refused(err) {
		return nil
	}
	p.filtered = p.filtered || len(filters) > 0
	return err
}

func (s *Source) hasPartitions(ctx context.Context) (bool, error) {
	partitioned := s.facts.isMergeTree() && s.facts.partitionKey != "" || s.facts.isDistributed()
	if !partitioned || s.hidesPartitionID {
		return false, nil
	}
	_, err := s.typeOf(ctx, partitionID)
	if err == nil && s.facts.isDistributed() { // only the shards know whether their tables have partitions
		_, err = s.askRows(ctx, "SELECT toString(_partition_id) FROM "+s.table.String()+" LIMIT 1"+s.settingsClause())
	}
	if refused(err, codeAccessDenied, codeUnknownIdentifier) {
		return false, nil
	}
	return err == nil, err
}

func (p *Partitions) findTerms(ctx context.Context) (err error) {
	s := p.source
	a := &audit{Source: s, tables: map[string]table{}}
	if s.Table != "" {
		a.tables[s.facts.plainName()] = s.facts
	}
	if s.facts.engine != "" {
		err = a.policies(ctx, s.facts)
	}
	p.filtered = len(a.filters) > 0 || a.doubt != ""
	tree := &node{}
	if err == nil && (s.Where != "" || s.Table == "") {
		tree, err = a.query(ctx, "SELECT 1"+s.from())
	}
	if err != nil {
		return err
	}
	p.Identity, err = s.identity(ctx, split{partitions: p.ByPartition}, a)
	if err != nil {
		return err
	}
	p.Terms = changes.TermsOf(p.Identity)
	p.Terms.Repeatable = a.doubt == "" && len(a.tables) == 1 && !readsOtherData(tree, a.filters)
	return nil
}

// readsOtherData reports whether a query's condition, or a policy, may depend on more than the row at hand.
func readsOtherData(tree *node, filters []string) bool {
	texts := slices.Clone(filters)
	for n := range tree.section("WHERE").all() {
		if n.kind() == "TABLE" || n.kind() == "TABLE_FUNCTION" {
			return true
		}
		texts = append(texts, n.attribute("function_name"))
	}
	text := strings.ToLower(strings.Join(texts, " "))
	isUsed := func(name string) bool { return strings.Contains(text, name) }
	return slices.ContainsFunc([]string{"dict", "joinget", "regionto", "currentuser", "__set_"}, isUsed)
}

func (s *Source) isFinal() bool { return s.Final || s.isOn("final") && s.facts.collapses() }

var notAName = regexp.MustCompile(`^([(),%+*/-]|[0-9.]+|'.*')$`)

// crossesPartitions reports whether FINAL may let a row of one partition stand for a row of another.
// It cannot if the sorting key has the partition key, or all columns that this is made of.
func (s *Source) crossesPartitions() bool {
	if !s.isFinal() || s.isOn("do_not_merge_across_partitions_select_final") {
		return false
	}
	sortedBy := s.facts.sortedBy()
	key := bareLexemes(s.facts.partitionKey)
	if len(key) > 0 && slices.Contains(sortedBy, strings.Join(key, " ")) {
		return false
	}
	for i, lexeme := range key {
		isFunction := i+1 < len(key) && key[i+1] == "("
		if !isFunction && !notAName.MatchString(lexeme) && !slices.Contains(sortedBy, lexeme) {
			return true
		}
	}
	return len(key) == 0
}

// partitionOfRow returns what to pick partitions by. The server skips the other parts before FINAL, which would
// bring back the rows that they replace. Where that matters, the id is hidden behind functions that it cannot move.
func (s *Source) partitionOfRow() string {
	if s.crossesPartitions() {
		return "if(rowNumberInBlock() < blockSize(), toString(_partition_id), '')"
	}
	return partitionID
}

func (p *Partitions) among(ids []string) []string {
	if !p.ByPartition || ids == nil {
		return nil
	}
	return []string{"has(" + arrayOf(ids) + ", " + p.source.partitionOfRow() + ")"}
}

// Count returns the rows of each partition that is not skipped: those that are selected, and all that it has.
// all is nil if the user cannot tell.
func (p *Partitions) Count(ctx context.Context, skip []string) (selected, all map[string]int64, err error) {
	s := p.source
	if len(skip) > 0 && !p.ByPartition {
		return nil, nil, nil
	}
	var conditions []string
	for _, skipped := range p.among(skip) {
		conditions = append(conditions, "NOT "+skipped)
	}
	selected, err = p.count(ctx, s.from(conditions...))
	switch {
	case err != nil || s.Table == "":
		return selected, nil, err
	case p.filtered:
		all, err = p.storedRows(ctx)
	case s.Where == "":
		all = selected
	default:
		unfiltered := *s
		unfiltered.Where = ""
		all, err = p.count(ctx, unfiltered.from(conditions...))
	}
	return selected, all, err
}

func (p *Partitions) count(ctx context.Context, from string) (map[string]int64, error) {
	sums, err := p.sums(ctx, "", from)
	counts := map[string]int64{}
	for id, sum := range sums {
		counts[id] = sum.Rows
	}
	return counts, err
}

// sums returns the rows of each partition, and the sum of hash over them unless that is empty.
func (p *Partitions) sums(ctx context.Context, hash, from string) (map[string]digest.Sum, error) {
	s := p.source
	values := "count(), 0"
	if hash != "" {
		values = "count(), sum(" + hash + ")"
	}
	sql := "SELECT '', " + values + from
	if p.ByPartition {
		sql = "SELECT toString(_partition_id), " + values + from + " GROUP BY _partition_id"
	}
	if p.ByPartition && slices.Contains(s.profile.Cuts(), groupingMode) { // the profile could drop groups
		if hash == "" {
			hash = "toUInt64(0)"
		}
		sql = "SELECT untuple(arrayJoin(arrayZip(_sums.1, _sums.2, _sums.3))) FROM " +
			"(SELECT sumMap([toString(_partition_id)], [toUInt64(1)], [" + hash + "]) AS _sums" + from + ")"
	}
	rows, err := s.askRows(ctx, sql+s.settingsClause())
	if err != nil {
		return nil, err
	}
	sums := map[string]digest.Sum{}
	for _, row := range rows {
		var sum digest.Sum
		sum.Rows, _ = strconv.ParseInt(row.Values[1], 10, 64) // a profile may make the count of no rows NULL
		sum.Hash, _ = strconv.ParseUint(row.Values[2], 10, 64)
		if sum.Rows > 0 {
			sum.Add(sums[row.Values[0]]) // with distributed_group_by_no_merge, each shard answers by itself
			sums[row.Values[0]] = sum
		}
	}
	return sums, nil
}

// Hidden returns the partitions of which a row policy or a filter of the profile keeps rows from the user.
func (p *Partitions) Hidden(ctx context.Context) (ids []string, _ error) {
	if !p.filtered {
		return nil, nil
	}
	selected, all, err := p.Count(ctx, nil)
	if err == nil && all == nil {
		err = errors.New("a row policy may hide rows of the table, and the user cannot count them in system.parts; " +
			"log in as a user who sees every row")
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if selected[id] != all[id] {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Expect names the partitions that will be opened, with their rows, so that small ones are fetched together.
func (p *Partitions) Expect(rows map[string]int64) {
	var units []lake.Unit
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		units = append(units, p.Unit(id))
	}
	if !p.source.isFinal() { // it mixes the rows of several parts in a block
		p.planner.groupSmall(units, rows)
	}
}

// Unit returns the unit of a partition.
func (p *Partitions) Unit(id string) lake.Unit {
	return lake.Unit{Partition: id, Unpartitioned: p.ByPartition && id == ""}
}

// Open returns the selected rows of a partition.
func (p *Partitions) Open(ctx context.Context, id string) (array.RecordReader, error) {
	return p.planner.openUnit(ctx, p.Unit(id))
}

// Dataset returns p as the source of a lake.Sync.
func (p *Partitions) Dataset() lake.Source {
	src := p.source.dataset(p.Schema, p.planner)
	src.Identity = p.Identity
	return src
}
