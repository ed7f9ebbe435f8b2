package lake

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/typemap"
)

// Datasets of version 1 are read, replaced and taken over by a sync, but never resumed. Beside manifest.json they have:
//
//	plan-I.json     the units of slice I
//	unit-I-U.json   the rows and the file names of its unit U
//	done-I.json     nothing; slice I is complete

func (g *generation) parseV1(text []byte) error {
	var m struct {
		Source  string
		Columns []struct {
			Name, Type string
			Metadata   map[string]string
		}
		PartitionBy []string `json:"partition_by"`
		Slices      int
	}
	if err := json.Unmarshal(text, &m); err != nil {
		return err
	}
	g.Manifest, g.sourceV1 = Manifest{Version: 1, PartitionBy: m.PartitionBy, Slices: m.Slices}, m.Source
	for _, c := range m.Columns {
		origin, _ := typemap.OriginOf(arrow.Field{Metadata: arrow.MetadataFrom(c.Metadata)})
		g.Columns = append(g.Columns, Column{Name: c.Name, Type: c.Type, Forms: origin.Overrides, Zone: origin.Zone})
	}
	return nil
}

func (g *generation) prefixV1() string {
	if g.PrefixV1 != "" {
		return g.PrefixV1
	}
	text, _ := json.Marshal([]any{g.number, g.sourceV1}) // plain values cannot fail
	return fmt.Sprintf("part-%.4x-", sha256.Sum256(text))
}

func (g *generation) ownsV1(name string) bool {
	inPlace := strings.Count(name, "/") == len(g.PartitionBy) && strings.Count(name, "=") >= len(g.PartitionBy)
	return inPlace && strings.HasPrefix(path.Base(name), g.prefixV1()) || name == g.prefixV1()+"empty.parquet"
}

func (g *generation) finishedV1(ctx context.Context) (units []UnitRecord, _ state, _ error) {
	read := func(record any, format string, args ...any) error {
		return readRecord(ctx, g.dir, generationDir(g.number)+fmt.Sprintf(format, args...), record)
	}
	for slice := range g.Slices {
		if err := read(new(struct{}), "done-%d.json", slice); errors.Is(err, fs.ErrNotExist) {
			return nil, unfinished, nil
		} else if err != nil {
			return nil, unfinished, err
		}
		var planned []Unit
		if err := read(&planned, "plan-%d.json", slice); err != nil {
			return nil, unfinished, err
		}
		for i, unit := range planned {
			var record struct {
				Rows  int64
				Files []string
			}
			if err := read(&record, "unit-%d-%05d.json", slice, i); err != nil {
				return nil, unfinished, err
			}
			written := UnitRecord{Unit: unit, Rows: record.Rows}
			for _, name := range record.Files {
				written.Files = append(written.Files, FileRecord{Name: name})
			}
			units = append(units, written)
		}
	}
	return units, complete, checkNames(units)
}
