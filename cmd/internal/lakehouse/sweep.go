package lakehouse

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/ch-arrow/charrow/internal/store"
)

// listing is the files in a table's directory for data.
type listing struct {
	dir     store.Dir
	entries []store.Entry
}

func listData(ctx context.Context, t *table.Table) (l listing, _ error) {
	f, err := filesOf(ctx, t)
	if err == nil {
		l.dir, err = f.dir(dataLocation(t))
	}
	if err == nil {
		l.entries, err = l.dir.Walk(ctx)
	}
	return l, err
}

// lacks reports whether a file that belongs in the listing is not there with its size.
func (l listing) lacks(t *table.Table, task table.FileScanTask) bool {
	name, belongs := strings.CutPrefix(task.File.FilePath(), dataLocation(t))
	at, found := slices.BinarySearchFunc(l.entries, name, func(entry store.Entry, name string) int {
		return strings.Compare(entry.Name, name)
	})
	return belongs && parseName(t, name).run != "" && (!found || l.entries[at].Size != task.File.FileSizeBytes())
}

// sweep removes the data files of our runs that have not committed, and no longer can.
func sweep(ctx context.Context, t *table.Table) error {
	s, err := readState(t.Properties())
	if err != nil || !t.Properties().GetBool("gc.enabled", true) {
		return err
	}
	committed := map[run]bool{}
	for _, snapshot := range t.Metadata().Snapshots() {
		committed[run(summaryOf(&snapshot, runKey))] = true
	}
	for _, r := range s.records {
		committed[r.Run] = true
	}
	l, err := listData(ctx, t)
	if err != nil {
		return err
	}
	strays := map[string]string{}
	for _, entry := range l.entries {
		if name := parseName(t, entry.Name); name.isOver(s.Generation) && !committed[name.run] {
			strays[path.Base(entry.Name)] = entry.Name
		}
	}
	if err := dropReferenced(ctx, t, strays); err != nil {
		return err
	}
	for _, name := range strays {
		if err := l.dir.Remove(ctx, name); err != nil {
			return err
		}
	}
	return l.dir.RemoveUnfinished(ctx, func(name string) bool { return parseName(t, name).isOver(s.Generation) })
}

// dropReferenced takes out the files that any snapshot has. That of their own run may have expired.
func dropReferenced(ctx context.Context, t *table.Table, strays map[string]string) error {
	if len(strays) == 0 {
		return nil
	}
	f, err := filesOf(ctx, t)
	if err != nil {
		return err
	}
	for manifest, err := range t.AllManifests(ctx) {
		if err != nil {
			return err
		}
		for entry, err := range manifest.Entries(f, false) {
			if err != nil {
				return err
			}
			delete(strays, path.Base(entry.DataFile().FilePath()))
		}
	}
	return nil
}
