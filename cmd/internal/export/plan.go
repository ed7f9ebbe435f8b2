package export

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/cmd/internal/dataset"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// A range of a key has about unitRows rows, so that a failure costs little.
const (
	unitRows  = 16 << 20
	maxRanges = 4096
)

// planner splits a source into units. What a unit holds depends only on the
// values of rows, never on parts or offsets, so merges do not change it.
type planner struct {
	*Source
	key, keyType            string
	slice, slices, parallel int
}

// Dataset returns s as the source of slice i of n of a dataset.
func (s *Source) Dataset(ctx context.Context, slice, n, parallel int) (dataset.Source, error) {
	p := &planner{Source: s, key: s.Key, slice: slice, slices: n, parallel: parallel}
	// FINAL collapses rows across partitions, so it cannot be read by partition.
	if p.key == "" && (s.facts.partitionKey == "" || s.Final) && strings.HasSuffix(s.facts.engine, "MergeTree") {
		p.key = sqltext.First(s.facts.primaryKey)
	}
	if p.key != "" {
		p.key = sqltext.Expression(p.key)
		rows, err := s.texts(ctx, fmt.Sprintf("SELECT toTypeName(any(k)) FROM (SELECT %s AS k%s LIMIT 0)", p.key, s.from()))
		if err != nil {
			return dataset.Source{}, fmt.Errorf("the key: %w", err)
		}
		t, err := typemap.Parse(rows[0][0])
		if err != nil {
			return dataset.Source{}, err
		}
		p.keyType = sqltext.String(t.NotNull().String())
	}
	empty, err := s.Head(ctx, 0)
	if err != nil {
		return dataset.Source{}, err
	}
	defer empty.Release()
	src := dataset.Source{Schema: empty.Schema(), Plan: p.plan, Open: p.openUnit, Transient: transient}
	if s.Table != "" || s.Key != "" {
		identity := s.Selection
		identity.Table, identity.Key, identity.Settings = s.table.String(), p.key, nil // settings may need changing after a failure
		src.Identity = []any{identity, s.facts.uuid}
	}
	return src, nil
}

func (p *planner) plan(ctx context.Context) ([]dataset.Unit, error) {
	if p.key != "" {
		return p.ranges(ctx)
	}
	units := []dataset.Unit{{}}
	if !p.Final && (p.facts.partitionKey != "" || p.facts.engine == "Distributed") {
		rows, err := p.texts(ctx, "SELECT DISTINCT toString(_partition_id) AS id FROM "+p.table.String()+" ORDER BY id")
		const unknownIdentifier = 47 // a Distributed table over other engines has no partitions
		if exception, ok := errors.AsType[*client.Exception](err); !ok || exception.Code != unknownIdentifier {
			if units = nil; err != nil {
				return nil, err
			}
		}
		for _, row := range rows {
			units = append(units, dataset.Unit{Partition: row[0]})
		}
	}
	return slices.DeleteFunc(units, func(u dataset.Unit) bool {
		return int(crc32.ChecksumIEEE([]byte(u.Partition))%uint32(p.slices)) != p.slice
	}), nil
}

// ranges cuts the keys of this slice at the quantiles of a sample. The cuts need not agree
// between slices, which share the rows out by a hash of the key.
func (p *planner) ranges(ctx context.Context) ([]dataset.Unit, error) {
	count := min(max(p.parallel, int(p.facts.rows/unitRows)/p.slices), maxRanges)
	if p.Key != "" && p.facts.rows == 0 {
		count = max(count, 16) // the size is not known, and the user asked for ranges
	}
	units := []dataset.Unit{{}}
	if count == 1 {
		return units, nil
	}
	// Each cut is sorted as it will be when it is read back from its text.
	rows, err := p.texts(ctx, fmt.Sprintf("SELECT hex(toString(cut)) FROM (SELECT CAST(toString(arrayJoin(groupArraySample(%d)(assumeNotNull(k)))), %s) AS cut "+
		"FROM (SELECT %s AS k%s) WHERE k = k) ORDER BY cut", min(64*count, 32768), p.keyType, p.key, p.from()))
	for i := 1; i < count && len(rows) > 0; i++ {
		if cut, last := rows[i*len(rows)/count][0], &units[len(units)-1]; cut != last.From && cut != "" {
			last.To = cut
			units = append(units, dataset.Unit{From: cut})
		}
	}
	return units, err
}

func (p *planner) openUnit(ctx context.Context, unit dataset.Unit) (array.RecordReader, error) {
	var conditions []string
	if unit.Partition != "" {
		conditions = append(conditions, "_partition_id = "+sqltext.String(unit.Partition))
	}
	if p.key != "" && p.slices > 1 {
		conditions = append(conditions, fmt.Sprintf("ifNull(cityHash64(%s), 0) %% %d = %d", p.key, p.slices, p.slice))
	}
	if _, err := hex.DecodeString(unit.From + unit.To); err != nil {
		return nil, fmt.Errorf("the manifest is corrupt: %w", err)
	}
	below := func(cut string) string { return fmt.Sprintf("%s < CAST(unhex('%s'), %s)", p.key, cut, p.keyType) }
	switch { // the last range also takes NULL and NaN, which are below nothing
	case unit.From != "" && unit.To != "":
		conditions = append(conditions, "NOT ("+below(unit.From)+")", below(unit.To))
	case unit.To != "":
		conditions = append(conditions, below(unit.To))
	case unit.From != "":
		conditions = append(conditions, fmt.Sprintf("(NOT (%s) OR isNull(%s))", below(unit.From), below(unit.From)))
	}
	return p.open(ctx, p.sql(conditions, ""))
}

// transientCodes are ClickHouse's for too many queries, socket timeouts, network
// errors, memory, unreachable replicas and Keeper, which may all pass.
var transientCodes = []int{202, 203, 209, 210, 241, 279, 999}

func transient(err error) bool {
	if exception, ok := errors.AsType[*client.Exception](err); ok {
		return slices.Contains(transientCodes, exception.Code)
	}
	if status, ok := errors.AsType[*client.StatusError](err); ok {
		return status.Status >= 500 || status.Status == 429
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF)
}
