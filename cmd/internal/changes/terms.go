package changes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// The names in a fingerprint. A value that is empty is left out.
const (
	tableKey     = "table"
	nameKey      = "name"
	partitionKey = "partition_key"
	computedKey  = "computed"
	filterKey    = "filter"
	wholeKey     = "whole" // the filter selected every row of the partition
	hintKey      = "hint"
	rowsKey      = "counted_rows" // when the hint was taken
	digestKey    = "digest"       // of the copy
	markKey      = "mark"
	lossKey      = "table_lost_rows"
)

// Terms say which rows a copy stands for. But for Name they are hashes, and empty where there is nothing to tell.
type Terms struct {
	// Table is the same after a table is renamed, and for its replicas, but not after it is created anew.
	Table, Name string
	// PartitionKey gives the ids their meaning. Computed is the columns that are added to partition the files by.
	PartitionKey, Computed string
	// Filter is all that selects rows. Repeatable means that it selects the same from the same partition.
	Filter     string
	Repeatable bool
}

// TermsOf reads the identity that package export gives a source. It does not set Repeatable.
func TermsOf(identity map[string]string) Terms {
	t := Terms{
		Table:        Hash(identity["table_uuid"], identity["server"], identity["replication"]),
		PartitionKey: Hash(identity["partition_key"]),
		Computed:     Hash(identity["computed"]),
		Filter:       Hash(identity["where"], identity["query"], identity["row_policies"]),
	}
	if identity["table"] != "" {
		t.Name = identity["database"] + "." + identity["table"]
	}
	switch {
	case identity["query"] != "":
		t.Table = Hash(t.Table, identity["other_tables"])
	case identity["table_uuid"] == "":
		t.Table = Hash(t.Table, t.Name)
	}
	if t.Filter != "" {
		t.Filter = Hash(t.Filter, identity["parameters"])
	}
	return t
}

// Hash returns a short value that differs where the texts do, or "" if they are all empty.
func Hash(texts ...string) string {
	if !slices.ContainsFunc(texts, func(text string) bool { return text != "" }) {
		return ""
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// Fingerprint returns that of a copy which was written under t by something that made none.
func (t Terms) Fingerprint() map[string]string {
	return withoutEmpty(map[string]string{
		tableKey: t.Table, nameKey: t.Name, partitionKey: t.PartitionKey, computedKey: t.Computed, filterKey: t.Filter,
	})
}

func withoutEmpty(values map[string]string) map[string]string {
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

func (t Terms) fingerprintOf(p *partition, hint string) map[string]string {
	values := t.Fingerprint()
	if p.selected == p.all && t.Filter != "" {
		values[wholeKey] = "1"
	}
	if hint != "" {
		values[hintKey], values[rowsKey] = hint, strconv.FormatInt(p.selected, 10)
	}
	return values
}

// markLoss remembers that the table lacks rows of a copy, as it may later have as many others.
func (t Terms) markLoss(a *Archived) map[string]string {
	if t.IsForeign(a) {
		return nil
	}
	values := map[string]string{lossKey: "1"}
	maps.Copy(values, a.Fingerprint)
	delete(values, hintKey)
	return values
}

// MarkOf returns what [Options.Mark] gave for a copy, or "".
func MarkOf(fingerprint map[string]string) string { return fingerprint[markKey] }

// Unproven returns a fingerprint without what vouches for the rows of its copy, which others may have changed.
func Unproven(fingerprint map[string]string) map[string]string {
	values := maps.Clone(fingerprint)
	delete(values, hintKey)
	delete(values, digestKey)
	return values
}

// IsForeign reports whether a copy is known to be from another table.
func (t Terms) IsForeign(a *Archived) bool {
	return a.Fingerprint[tableKey] != "" && a.Fingerprint[tableKey] != t.Table
}

// stillHold reports whether a hint proves a copy current. One that has all rows is current under any filter.
func (t Terms) stillHold(a *Archived, hint string) bool {
	was := a.Fingerprint
	sameRows := was[filterKey] == "" || was[wholeKey] != "" || was[filterKey] == t.Filter && t.Repeatable
	return hint != "" && was[hintKey] == hint && was[rowsKey] == strconv.FormatInt(a.Rows, 10) &&
		sameRows && !t.IsForeign(a) && was[nameKey] == t.Name && a.Outdated == "" && !a.Damaged
}

// admit refuses an archive to which the table's partitions cannot be added.
func (t Terms) admit(archived []Archived, shrunk Shrunk) error {
	stranger, related := "", false
	for i := range archived {
		was := archived[i].Fingerprint
		switch {
		case was[partitionKey] != "" && t.PartitionKey != "" && was[partitionKey] != t.PartitionKey:
			return errors.New("the archive is of a table with another PARTITION BY, so the same rows would be " +
				"added again under other ids; write to another place")
		case was[tableKey] != "" && was[computedKey] != t.Computed:
			return errors.New("the archive is partitioned by other expressions; give the same, or write elsewhere")
		case t.IsForeign(&archived[i]) && was[nameKey] != t.Name:
			stranger = fmt.Sprintf("%q", was[nameKey])
		default:
			related = true
		}
	}
	if stranger != "" && !related && shrunk != Retain && shrunk != Replace {
		return fmt.Errorf("the archive is of another source, %s; write to another place, or if this table carries "+
			"that one on, say with --shrunk keep or replace what becomes of the partitions that differ", stranger)
	}
	return nil
}
