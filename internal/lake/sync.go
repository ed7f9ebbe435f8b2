package lake

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/store"
)

// A sync is a generation that starts from the dataset as readers see it. Its plan keeps every unit, and each
// record of a rewritten unit replaces the kept one at once, so readers follow it partition by partition.
// Later syncs of the same source and schema take the same generation's slices again.

// SliceOf returns the slice, of n, that a partition belongs to.
func SliceOf(partition string, n int) int {
	return int(crc32.ChecksumIEEE([]byte(partition)) % uint32(n))
}

// Archived is a partition that a dataset holds. The zero Unit is all rows, if they were not written by partition.
type Archived struct {
	UnitRecord
	// Columns are those that it was written with, under the names that reading it gives them. Latest means that they
	// are the dataset's. Outdated means that the source has others now, or that it is of version 1.
	Columns          []Column
	Latest, Outdated bool
	// Damaged means that one of its files is missing or has another size.
	Damaged bool
	// Data is its files, to be checked with Verify and read.
	Data []File
}

// Action is what a sync does with a partition.
type Action string

// The actions.
const (
	Keep   Action = "kept"
	Write  Action = "written"
	Remove Action = "removed"
)

// Change is the fate of one partition.
type Change struct {
	Unit
	Action Action `json:"action"`
	Reason string `json:"reason,omitempty"`
	// Rows is how many the source is expected to have and, once the sync is done, how many the dataset has.
	Rows int64 `json:"rows"`
	// Fingerprint is stored with the unit, to tell later whether the source has changed. Nil keeps a kept unit's.
	Fingerprint map[string]string `json:"-"`
	// MinRows guards a Write against rows that go while it runs: with fewer, the old files stay.
	MinRows int64 `json:"-"`
	// Shrunk marks a partition that is kept although its source has changed, which fails the run at its end.
	Shrunk bool `json:"shrunk,omitempty"`
}

// Compare returns a Change for each partition of one slice that the source has or the dataset holds.
// One that it leaves out is kept. earlier is the Identity under which the partitions that have no Fingerprint
// were written, or nil if that is not known.
type Compare func(ctx context.Context, earlier map[string]string, archived []Archived) ([]Change, error)

// Sync brings one slice of a dataset up to date, and returns what it did, also after an error.
// With dryRun it changes nothing, and returns what it would do.
func Sync(ctx context.Context, dir store.Dir, src Source, compare Compare, o Options, dryRun bool) ([]Change, error) {
	e := newExport(dir, src, o)
	wanted, err := e.prepare()
	if err != nil {
		return nil, err
	}
	wanted.Sync = !o.Overwrite
	s := &syncing{export: e, wanted: wanted, compare: compare}
	if err := s.survey(ctx); err != nil || dryRun {
		return s.changes, err
	}
	if idle, err := s.isIdle(ctx); idle || err != nil {
		return s.changes, err
	}
	claimed, err := e.claim(ctx, s.wanted)
	if err == nil && !claimed {
		e.notify(e.nothingToDo())
		return nil, e.publish(ctx)
	}
	if err == nil {
		err = s.run(ctx)
	}
	if err != nil {
		return s.outcome(), e.giveUp(store.ForCleanup(ctx), err)
	}
	return s.outcome(), e.publish(ctx)
}

// syncing is one process's sync.
type syncing struct {
	*export
	wanted  Manifest
	compare Compare

	history *history
	base    view         // its generation is nil if there is no dataset yet
	mine    []UnitRecord // the units of base that are this slice's
	changes []Change
	written []UnitRecord
}

// readBase reads what the sync starts from, and reports whether this slice's share differs from the last reading.
func (s *syncing) readBase(ctx context.Context) (changed bool, err error) {
	wasWhole := s.generation == nil && !s.Overwrite && s.dir.Holds(ctx, successName)
	s.history, err = readHistory(ctx, s.dir)
	if err != nil || s.Overwrite {
		return s.changes == nil, err
	}
	var whole bool
	s.base, whole, err = s.history.viewSoFar(ctx)
	if err != nil {
		return false, err
	}
	if wasWhole && !whole && s.history.latest() != nil {
		return false, fmt.Errorf("the dataset was finished, but %s%s has lost records, and a sync would delete the "+
			"files that they listed; restore them, or write to another directory", s.dir, recordsDir)
	}
	before := s.mine
	s.mine = s.shareOf(s.base)
	return s.changes == nil || !reflect.DeepEqual(before, s.mine), nil
}

// byPartition joins units into one unless they are partitions.
func byPartition(units []UnitRecord) []UnitRecord {
	isPartition := func(unit UnitRecord) bool { return unit.Partition != "" || unit.Unpartitioned }
	if len(units) == 0 || len(units) == 1 && units[0].Unit == (Unit{}) || slices.ContainsFunc(units, isPartition) {
		return slices.Clone(units)
	}
	return []UnitRecord{{Rows: rowsOf(units), Files: filesOf(units), Schema: units[0].Schema}}
}

// survey finds the changes, unless it has found them from the same base before.
func (s *syncing) survey(ctx context.Context) error {
	changed, err := s.readBase(ctx)
	if !changed || err != nil {
		return err
	}
	var earlier map[string]string
	var archived []Archived
	if s.base.generation != nil {
		if s.generation == nil { // nothing is claimed yet
			if err := s.wanted.inherit(s.base); err != nil {
				return err
			}
		}
		earlier = s.base.ExportedFrom()
		archived, err = s.describeArchive(ctx)
		if err != nil {
			return err
		}
		if err := s.admit(ctx, archived); err != nil {
			return err
		}
		isOthers := func(a Archived) bool { return SliceOf(a.Partition, s.Slices) != s.Slice }
		archived = slices.DeleteFunc(archived, isOthers)
	}
	changes, err := s.compare(ctx, earlier, archived)
	if err != nil {
		return err
	}
	if s.Overwrite {
		s.changes = withRest(changes, s.overwritten(ctx), Remove)
	} else {
		s.changes = withRest(changes, s.mine, Keep)
	}
	return nil
}

// overwritten returns this slice's share of what an overwrite replaces, which need not be readable.
func (s *syncing) overwritten(ctx context.Context) []UnitRecord {
	v, _, _ := s.history.viewSoFar(ctx)
	return s.shareOf(v)
}

func (s *syncing) shareOf(v view) []UnitRecord {
	return slices.DeleteFunc(byPartition(v.units), func(unit UnitRecord) bool {
		return SliceOf(unit.Partition, s.Slices) != s.Slice
	})
}

func (s *syncing) admit(ctx context.Context, archived []Archived) (err error) {
	var names map[string]string
	if s.src.Admit != nil {
		names, err = s.src.Admit(ctx, archived)
	}
	if s.generation == nil && s.wanted.Schema != s.base.Schema {
		s.wanted.rename(s.base.Manifest, names)
	}
	return err
}

// ExportedFrom returns the Source of the partitions that no sync has looked at, or nil if that is not known.
func (m Manifest) ExportedFrom() map[string]string {
	if m.Sync {
		return m.FirstSource
	}
	return m.Source
}

// withRest gives an action to the archived units that changes leave out, and sorts by partition.
func withRest(changes []Change, archived []UnitRecord, action Action) []Change {
	all, places := append([]Change{}, changes...), map[Unit]int{}
	for i, change := range changes {
		places[change.Unit] = i
	}
	reasons := map[Action]string{Remove: "the dataset is overwritten"}
	for _, unit := range archived {
		if at, named := places[unit.Unit]; !named {
			all = append(all, Change{Unit: unit.Unit, Action: action, Rows: unit.Rows, Reason: reasons[action]})
		} else if all[at].Action != Write {
			all[at].Rows = unit.Rows
		}
	}
	slices.SortFunc(all, func(a, b Change) int { return strings.Compare(a.Partition, b.Partition) })
	return all
}

// inherit takes over from the base what its kept units need, or refuses a base that they could not share paths with.
func (m *Manifest) inherit(base view) error {
	for _, name := range m.PartitionBy {
		if was, is := columnNamed(base.Columns, name), columnNamed(m.Columns, name); was.Type != is.Type {
			return fmt.Errorf("the dataset is not partitioned by %q as a %s; write to another directory", name, is.Type)
		}
	}
	if !slices.Equal(m.PartitionBy, base.PartitionBy) {
		return fmt.Errorf("the dataset is partitioned by %q, not %q; give the same, or write to another directory",
			base.PartitionBy, m.PartitionBy)
	}
	m.Schema, m.EarlierSchemas, m.PrefixV1 = base.Schema, maps.Clone(base.EarlierSchemas), base.PrefixV1
	m.Renamed, m.FirstSource = base.Renamed, base.ExportedFrom()
	if base.Version == 1 {
		m.PrefixV1 = base.prefixV1()
	}
	if base.Version == 1 || !reflect.DeepEqual(m.Columns, base.Columns) {
		m.EarlierSchemas = map[int][]Column{base.Schema: base.Columns}
		for _, unit := range base.units {
			m.EarlierSchemas[unit.Schema] = base.columnsOf(unit)
		}
		m.Schema++
	}
	return nil
}

func columnNamed(columns []Column, name string) Column {
	for _, c := range columns {
		if c.Name == name {
			return c
		}
	}
	return Column{}
}

// columnsOf returns those that a unit was written with.
func (m Manifest) columnsOf(unit UnitRecord) []Column {
	if unit.Schema == m.Schema {
		return m.Columns
	}
	return m.EarlierSchemas[unit.Schema]
}

// describeArchive returns the partitions of all slices.
func (s *syncing) describeArchive(ctx context.Context) ([]Archived, error) {
	isThere, err := presence(ctx, s.dir)
	if err != nil {
		return nil, err
	}
	d := &found{history: s.history, current: s.base}
	units := byPartition(s.base.units)
	archived := make([]Archived, len(units))
	for i, unit := range units {
		archived[i] = d.archived(unit)
		archived[i].Outdated = unit.Schema != s.wanted.Schema
		archived[i].Damaged = slices.ContainsFunc(unit.Files, func(file FileRecord) bool { return !isThere(file) })
	}
	return archived, nil
}

func (d *found) archived(unit UnitRecord) Archived {
	a := Archived{UnitRecord: unit, Columns: d.current.columnsOf(unit), Latest: unit.Schema == d.current.Schema}
	if d.current.Renamed[unit.Schema] != nil {
		a.Columns = d.current.columnsNow(unit.Schema)
	}
	for _, record := range unit.Files {
		file := File{Name: d.dir.String() + record.Name, dir: d.dir, name: record.Name}
		file.columns = columnsOf(file.wholePath(), []*found{d})
		file.columns = slices.DeleteFunc(file.columns, func(c pathColumn) bool { return c.declared.Type == "" })
		file.vouch(d, record)
		file.schema = unit.Schema
		a.Data = append(a.Data, file)
	}
	return a
}

// Partitions returns the manifest of the dataset in dir, and its rows by partition.
// It refuses one that is being overwritten, whose rows are about to go.
func Partitions(ctx context.Context, dir store.Dir) (Manifest, []Archived, error) {
	h, err := readHistory(ctx, dir)
	if err != nil {
		return Manifest{}, nil, err
	}
	if h.latest() == nil {
		return Manifest{}, nil, fmt.Errorf("%s has no manifest; name the top directory of a dataset", dir)
	}
	d := &found{history: h}
	if err := d.load(ctx); err != nil {
		return Manifest{}, nil, err
	}
	if last := h.latest(); last.number > d.current.number && !last.Sync {
		return Manifest{}, nil, fmt.Errorf("an export has begun to replace %s, and will delete what is there now; "+
			"finish it first, or abandon it with %w", dir, hintSync)
	}
	var archived []Archived
	for _, unit := range byPartition(d.current.units) {
		archived = append(archived, d.archived(unit))
	}
	return d.current.Manifest, archived, nil
}

// plan returns the units that the slice will have, and which of them are written.
func (s *syncing) plan() (plan planRecord, todo map[Unit]Change) {
	archived, todo := map[Unit]UnitRecord{}, map[Unit]Change{}
	for _, unit := range s.mine {
		archived[unit.Unit] = unit
	}
	plan.Units = []Unit{}
	for _, change := range s.changes {
		record, isArchived := archived[change.Unit]
		if change.Action == Remove || change.Action == Keep && !isArchived {
			continue
		}
		plan.Units = append(plan.Units, change.Unit)
		if change.Action == Write {
			todo[change.Unit] = change
		} else if change.Fingerprint != nil {
			record.Fingerprint = change.Fingerprint
		}
		if isArchived {
			plan.Kept = append(plan.Kept, record)
		}
	}
	return plan, todo
}

// isIdle reports whether the dataset is as this sync would leave it, so that it need not write at all.
func (s *syncing) isIdle(ctx context.Context) (bool, error) {
	plan, todo := s.plan()
	last := s.history.latest()
	if len(todo) > 0 || s.Overwrite || last == nil || !s.wanted.continues(last.Manifest) {
		return false, nil
	}
	at := position{last.number, s.Slice, last.lastStep[s.Slice]}
	progress, err := last.progress(ctx, at)
	if err != nil || !progress.done || progress.step != at.step || !reflect.DeepEqual(plan.Kept, progress.units) {
		return false, err
	}
	s.generation = last
	return true, s.publish(ctx) // a killed run may have left that
}

// continues reports whether a sync can take the slices of another generation again.
func (m Manifest) continues(other Manifest) bool {
	return m.Sync && m.difference(other) == "" && m.Schema == other.Schema && reflect.DeepEqual(m.Table, other.Table)
}

func (s *syncing) run(ctx context.Context) error {
	// Until the claim, another run could still change the base.
	if err := s.survey(ctx); err != nil {
		return err
	}
	for _, unit := range s.mine {
		fits := reflect.DeepEqual(s.wanted.columnsOf(unit), s.base.columnsOf(unit))
		if !fits || !slices.Equal(s.wanted.PartitionBy, s.base.PartitionBy) {
			return errors.New("another run has just changed the dataset's schema; run this one again")
		}
	}
	plan, todo := s.plan()
	if err := s.begin(ctx, plan); err != nil {
		return err
	}
	kept := baseNames(filesOf(plan.Kept))
	removed := slices.DeleteFunc(filesOf(s.mine), func(file FileRecord) bool {
		_, stays := kept[path.Base(file.Name)]
		return stays
	})
	if err := s.remove(ctx, removed); err != nil {
		return err
	}
	var err error
	s.written, err = s.writeUnits(ctx, plan, todo)
	if err != nil {
		return err
	}
	return s.finishSlice(ctx, plan, s.written)
}

// outcome returns the changes as they went.
func (s *syncing) outcome() []Change {
	rows, written := map[Unit]int64{}, map[Unit]bool{}
	for _, unit := range s.mine {
		rows[unit.Unit] = unit.Rows
	}
	for _, unit := range s.written {
		rows[unit.Unit], written[unit.Unit] = unit.Rows, true
	}
	changes := slices.Clone(s.changes)
	for i, change := range changes {
		if change.Action != Remove {
			changes[i].Rows = rows[change.Unit]
		}
		if change.Action == Write && !written[change.Unit] {
			changes[i].Action, changes[i].Reason = Keep, "the run failed before it was written"
		}
		if _, shrunk := s.shrunk.Load(change.Unit); shrunk {
			changes[i].Shrunk, changes[i].Reason = true, "it lost rows while it was read"
		}
	}
	return changes
}
