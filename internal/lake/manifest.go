// Package lake writes and finds datasets: directories of Parquet files in Hive's layout, with a manifest.
//
// Each export to a directory is a generation. It has one or more slices, and a process writes one slice.
// The records are JSON, and none is ever changed:
//
//	_charrow/G/manifest.json      what generation G exports
//	_charrow/G-I-S.json           step S of slice I: a process takes the slice, or says that it is done
//	_charrow/G/I-S/plan.json      the units that this process will write, and those that it keeps
//	_charrow/G/I-S/units-N.json   units whose files are whole and synced
//
// Manifests and steps are created exclusively, under the next free number, and whoever has the highest is the
// writer. So nobody waits for a process that may be dead: a later one takes over, and the earlier one finds that out
// before it names another file. Say that A stalls, and B resumes its export:
//
//	000001/manifest.json   A
//	000001-0-001.json      A takes slice 0
//	000001-0-002.json      B takes it. A can no longer be done, as that would be step 2
//	000001-0-003.json      B is done, and lists every unit and file
//
// Readers take the latest generation in which each slice has been done. The name of a data file holds its
// dataset, generation, slice and step, so whatever no record vouches for can be found and removed.
package lake

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

const version = 2

// Manifest says what a generation exports.
type Manifest struct {
	Version int `json:"version"`
	// Dataset is the same in every generation of a directory, and tells its files from those of other datasets.
	Dataset string `json:"dataset"`
	Run     string `json:"run"`
	// RunGiven means that the user chose Run. Replaced has the latest earlier ones that users chose.
	RunGiven bool     `json:"run_given,omitempty"`
	Replaced []string `json:"replaced_runs,omitempty"`
	author

	// Source is empty for one that cannot be read again.
	Source      map[string]string `json:"source,omitempty"`
	Columns     []Column          `json:"columns"`
	PartitionBy []string          `json:"partition_by,omitempty"`
	Slices      int               `json:"slices"`
	Table       *Table            `json:"table,omitempty"`

	// Sync means that the generation starts from the units of those before it.
	Sync bool `json:"sync,omitempty"`
	// Schema numbers Columns. EarlierSchemas has the columns of units that were kept through a change of them.
	Schema         int              `json:"schema,omitempty"`
	EarlierSchemas map[int][]Column `json:"earlier_schemas,omitempty"`
	// Renamed has the present names of columns that had others in an earlier schema.
	Renamed map[int]map[string]string `json:"renamed,omitempty"`
	// FirstSource is the Source of the export that the syncs took over.
	FirstSource map[string]string `json:"first_source,omitempty"`
	// PrefixV1 starts the names of the files that were taken over from a dataset of version 1.
	PrefixV1 string `json:"version_1_prefix,omitempty"`
}

// author makes the records of two processes differ.
type author struct {
	Writer string    `json:"writer"`
	Time   time.Time `json:"time"`
}

// Column is a column of a dataset, in its files or in their paths.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Forms and Zone are as in a typemap.Origin.
	Forms []typemap.Override `json:"forms,omitempty"`
	Zone  string             `json:"zone,omitempty"`
	// Computed marks a partition column that was made for the dataset, and is not one of its source's.
	Computed bool `json:"computed,omitempty"`
}

// Unit is a share of a source's rows that is written, and retried, as a whole. The zero Unit is all of a slice.
type Unit struct {
	// Partition is a partition's id. Unpartitioned stands for the empty id, in a table that also has others.
	Partition     string `json:"partition,omitempty"`
	Unpartitioned bool   `json:"unpartitioned,omitempty"`
	// From and To bound the keys. Each is the hex of a key's text, or empty for no bound.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Bucket is one of Buckets shares of the keys, by their hash, for keys that cannot be cut into ranges.
	Bucket  int `json:"bucket,omitempty"`
	Buckets int `json:"buckets,omitempty"`
}

// UnitRecord is a unit that has been written.
type UnitRecord struct {
	Unit
	Rows  int64        `json:"rows"`
	Files []FileRecord `json:"files"`
	// Schema is the number of its columns in the Manifest.
	Schema int `json:"schema,omitempty"`
	// Fingerprint has named values that tell whether its source has changed.
	Fingerprint map[string]string `json:"fingerprint,omitempty"`
}

// FileRecord is a data file. Version 1 knows only its name.
type FileRecord struct {
	Name string `json:"name"`
	Rows int64  `json:"rows"`
	Size int64  `json:"size"`
	// XXH64 is the hash of all its bytes, as xxhsum prints it.
	XXH64 string `json:"xxh64"`
}

// stepRecord takes a slice or, with Done, ends it.
type stepRecord struct {
	author
	Done  bool         `json:"done,omitempty"`
	Units []UnitRecord `json:"units,omitempty"`
}

// planRecord is written before a process touches any file. From then on, earlier steps of its slice count no more.
type planRecord struct {
	Units []Unit       `json:"units"`
	Kept  []UnitRecord `json:"kept,omitempty"`
}

// DescribeColumns returns the columns of a schema, of which some may be computed.
func DescribeColumns(schema *arrow.Schema, computed []string) ([]Column, error) {
	columns := make([]Column, schema.NumFields())
	for i, field := range schema.Fields() {
		t, err := typemap.Infer(field)
		if err != nil {
			return nil, wire.InColumn(field.Name, err)
		}
		columns[i] = Column{Name: field.Name, Type: t.Text(), Computed: slices.Contains(computed, field.Name)}
		if origin, ok := typemap.OriginOf(field); ok && origin.Fits(field.Type) {
			columns[i].Forms, columns[i].Zone = origin.Overrides, origin.Zone
		}
	}
	return columns, nil
}

// difference says what keeps an export from going on as other, or returns "".
func (m Manifest) difference(other Manifest) string {
	switch {
	case other.Version != version:
		return "an earlier release wrote it"
	case m.Sync != other.Sync:
		return "only one of the two is a sync"
	case len(m.Source) == 0 || len(other.Source) == 0:
		return "the source cannot be compared with its own"
	case !maps.Equal(m.Source, other.Source):
		return "the source has changed (" + differingKey(m.Source, other.Source) + " differs)"
	case !reflect.DeepEqual(m.Columns, other.Columns):
		return "the schema has changed"
	case !slices.Equal(m.PartitionBy, other.PartitionBy):
		return "the partitioning has changed"
	case m.Slices != other.Slices:
		return "the number of slices has changed"
	}
	return ""
}

func differingKey(a, b map[string]string) string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return keys[max(0, slices.IndexFunc(keys, func(key string) bool { return a[key] != b[key] }))]
}

func filesOf(units []UnitRecord) (files []FileRecord) {
	for _, unit := range units {
		files = append(files, unit.Files...)
	}
	return files
}

func rowsOf(units []UnitRecord) (rows int64) {
	for _, unit := range units {
		rows += unit.Rows
	}
	return rows
}
