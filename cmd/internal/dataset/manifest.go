// Package dataset writes and reads directories of Parquet files, in Hive's layout.
//
// Each export to a directory is a generation, with its records under _charrow/GENERATION/:
//
//	manifest.json   what is exported, written first
//	plan-I.json     the units of slice I, written when the slice starts
//	unit-U.json     the rows and files of a unit, written once all those files are whole
//	done-I.json     written once every unit of slice I is
//
// A generation is complete when every slice is done. Each record has one
// writer, or writers that agree, so slices need no locks. Data files carry
// their generation and unit in their names, so what is left over can be found.
package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ch-arrow/charrow/internal/store"
)

const (
	manifestVersion = 1
	recordsDir      = "_charrow/"
	manifestName    = "manifest.json"
	successName     = "_SUCCESS"
)

type manifest struct {
	Version int `json:"version"`
	// Source is a digest of what is read, whose text may hold secrets.
	Source      string         `json:"source"`
	Columns     []columnRecord `json:"columns"`
	PartitionBy []string       `json:"partition_by,omitempty"`
	Slices      int            `json:"slices"`
}

type columnRecord struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Arrow    string            `json:"arrow"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Unit is a share of a source's rows that is written, and retried, as a whole.
type Unit struct {
	// Partition is a partition's id. Otherwise the unit is the keys from From up to To,
	// each the hex of its text, or empty for no bound.
	Partition string `json:"partition,omitempty"`
	From      string `json:"from,omitempty"`
	To        string `json:"to,omitempty"`
	// Unpartitioned is the rows whose partition id is empty, in a table that also has others.
	Unpartitioned bool `json:"unpartitioned,omitempty"`
	// Bucket is one of Buckets shares of the keys, by their hash, for keys that cannot be cut into ranges.
	Bucket  int `json:"bucket,omitempty"`
	Buckets int `json:"buckets,omitempty"`
}

type unitRecord struct {
	Unit
	Rows  int64    `json:"rows"`
	Files []string `json:"files"`
}

func digest(values ...any) string {
	text, _ := json.Marshal(values) // plain values cannot fail
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// generation is one export to a store.
type generation struct {
	store  store.Store
	number int
	manifest
	records map[string]bool // the names of those that were there when it was last listed
}

func (g *generation) dir() string { return fmt.Sprintf("%s%06d/", recordsDir, g.number) }

// filePrefix starts the name of every data file of g.
func (g *generation) filePrefix() string { return "part-" + digest(g.number, g.Source)[:8] + "-" }

// owns reports whether a data file is g's. One of another dataset further down may have the same prefix.
func (g *generation) owns(name string) bool {
	return strings.HasPrefix(path.Base(name), g.filePrefix()) &&
		(strings.Count(name, "/") == len(g.PartitionBy) && strings.Count(name, "=") >= len(g.PartitionBy) || name == g.emptyName())
}

func unitID(slice, unit int) string { return fmt.Sprintf("%d-%05d", slice, unit) }
func unitName(id string) string     { return "unit-" + id + ".json" }
func planName(slice int) string     { return fmt.Sprintf("plan-%d.json", slice) }
func doneName(slice int) string     { return fmt.Sprintf("done-%d.json", slice) }

func isUnitOf(slice int, record string) bool {
	return strings.HasPrefix(record, fmt.Sprintf("unit-%d-", slice))
}

func (g *generation) complete() bool {
	for slice := range g.Slices {
		if !g.records[doneName(slice)] {
			return false
		}
	}
	return true
}

func (g *generation) write(ctx context.Context, name string, record any) error {
	text, err := json.MarshalIndent(record, "", " ")
	if err != nil {
		return err
	}
	return store.WriteFile(ctx, g.store, g.dir()+name, append(text, '\n'))
}

func (g *generation) read(ctx context.Context, name string, record any) error {
	text, err := store.ReadFile(ctx, g.store, g.dir()+name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, record); err != nil {
		return fmt.Errorf("%s%s is corrupt: %w", g.dir(), name, err)
	}
	return nil
}

// units returns the finished units, in order.
func (g *generation) units(ctx context.Context) (units []unitRecord, _ error) {
	for slice := range g.Slices {
		var planned []Unit
		if err := g.read(ctx, planName(slice), &planned); err != nil {
			return nil, err
		}
		for i := range planned {
			units = append(units, unitRecord{})
			if err := g.read(ctx, unitName(unitID(slice, i)), &units[len(units)-1]); err != nil {
				return nil, err
			}
		}
	}
	return units, nil
}

// generations returns those of a store, the oldest first.
func generations(ctx context.Context, s store.Store) (list []*generation, _ error) {
	names, err := s.List(ctx, recordsDir)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	for _, name := range names {
		dir, record, _ := strings.Cut(strings.TrimPrefix(name, recordsDir), "/")
		number, err := strconv.Atoi(dir)
		if err != nil {
			continue
		}
		if len(list) == 0 || list[len(list)-1].number != number {
			list = append(list, &generation{store: s, number: number, records: map[string]bool{}})
		}
		list[len(list)-1].records[record] = true
	}
	var whole []*generation
	for _, g := range list {
		// One without a manifest has no data, or is being removed by another slice.
		if err := g.read(ctx, manifestName, &g.manifest); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if g.Version != manifestVersion || g.Slices < 1 {
			return nil, fmt.Errorf("the dataset's manifest has version %d; use a later release", g.Version)
		}
		whole = append(whole, g)
	}
	return whole, nil
}

// remove removes the generations: their data first, and the manifests that lead to it last.
func remove(ctx context.Context, s store.Store, old []*generation) error {
	for _, match := range []func(g *generation, name string) bool{
		func(g *generation, name string) bool { return strings.HasPrefix(name, g.dir()+"done-") },
		func(g *generation, name string) bool {
			return g.owns(name) || strings.HasPrefix(name, g.dir()) && name != g.dir()+manifestName
		},
		func(g *generation, name string) bool { return name == g.dir()+manifestName },
	} {
		if len(old) == 0 {
			break
		}
		if err := s.Sweep(ctx, func(name string) bool {
			return slices.ContainsFunc(old, func(g *generation) bool { return match(g, name) })
		}); err != nil {
			return err
		}
	}
	return nil
}
