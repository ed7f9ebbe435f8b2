package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/cmd/internal/digest"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/progress"
	"github.com/ch-arrow/charrow/internal/lake"
)

// Verify checks a dataset's files against its manifest and, if a table is named, their rows against the table's.
func (j *Job) Verify(ctx context.Context) error {
	if len(j.Inputs) != 1 {
		return Misusef("name one dataset")
	}
	if err := j.CheckVerify(); err != nil {
		return err
	}
	if j.Selection.Table != "" {
		return j.verifyTable(ctx)
	}
	files, err := (&lake.Finder{Opener: &j.Stores}).Find(ctx, j.Inputs)
	if err == nil {
		err = lake.Audit(ctx, files)
	}
	if err != nil {
		return adviseOn(err)
	}
	for _, file := range files {
		j.Meter.Add(file.Rows(), file.Size, 1)
	}
	if !j.Quiet {
		_, err = fmt.Fprintf(j.Stdout, "%d files are as their manifest says\n", len(files))
	}
	return err
}

// CheckVerify refuses the flags for a server, unless a table is named.
func (j *Job) CheckVerify() error {
	return j.Need(j.Selection.Table != "", "--table",
		"url host port user password database secure ca-cert client-cert stall-timeout setting final partition")
}

// NothingToCompare is the problem of a copy whose table is not the one that is asked.
const NothingToCompare = "its copy is from another table or server, and this table has no rows to compare"

func (j *Job) verifyTable(ctx context.Context) error {
	dir, err := j.Stores.OpenDir(ctx, j.Inputs[0])
	if err != nil {
		return err
	}
	manifest, archived, err := lake.Partitions(ctx, dir)
	if err != nil {
		return adviseOn(err)
	}
	// What keeps the dataset from being loaded, such as a stranger's file in it, must be known before a drop.
	if _, err := (&lake.Finder{Opener: &j.Stores}).Find(ctx, j.Inputs); err != nil {
		return adviseOn(err)
	}
	server, err := j.OpenServer(ctx)
	if err != nil {
		return err
	}
	table, err := server.StoredPartitions(ctx)
	if err != nil {
		return err
	}
	ids := j.Sync.Redo
	if !table.ByPartition || slices.ContainsFunc(archived, isWhole) {
		if ids != nil || table.ByPartition {
			j.Notice("the dataset or the table has no partitions, so the two are compared as a whole")
		}
		table.ByPartition, archived, ids = false, joined(archived), nil
	}
	copies, err := j.copiesOf(archived)
	if err != nil {
		return err
	}
	verdicts, err := table.Compare(ctx, copies, ids)
	if err != nil {
		return err
	}
	byID := map[string]lake.Archived{}
	for _, a := range archived {
		byID[a.Partition] = a
	}
	// Against the wrong table or server, every partition may look dropped.
	comparedNone := !slices.ContainsFunc(verdicts, func(v export.Verdict) bool { return !v.Dropped })
	for i, v := range verdicts {
		if !v.Dropped {
			continue
		}
		described := &changes.Archived{Fingerprint: fingerprintOf(byID[v.ID], manifest.ExportedFrom())}
		if comparedNone && table.Terms.IsForeign(described) {
			verdicts[i].Problem = NothingToCompare
			continue
		}
		if err := lake.Audit(ctx, byID[v.ID].Data); err != nil {
			verdicts[i].Problem = err.Error()
		}
	}
	return cmp.Or(ctx.Err(), j.ReportVerdicts(verdicts))
}

// joined makes one partition of all. It has only the columns that all have.
func joined(archived []lake.Archived) []lake.Archived {
	if len(archived) == 0 {
		return nil
	}
	whole := lake.Archived{Columns: archived[0].Columns}
	for _, a := range archived {
		whole.Rows += a.Rows
		whole.Data = append(whole.Data, a.Data...)
		if a.Schema != archived[0].Schema {
			whole.Columns = slices.DeleteFunc(slices.Clone(whole.Columns), func(c lake.Column) bool {
				isSame := func(other lake.Column) bool { return other.Name == c.Name && other.Type == c.Type }
				return !slices.ContainsFunc(a.Columns, isSame)
			})
		}
	}
	return []lake.Archived{whole}
}

// copiesOf gives partitions of one schema the same columns.
func (j *Job) copiesOf(archived []lake.Archived) (copies []export.Copy, err error) {
	bySchema := map[int][]digest.Column{}
	for _, a := range archived {
		if bySchema[a.Schema] == nil {
			bySchema[a.Schema], err = digestColumns(a.Columns)
		}
		if err != nil {
			return nil, err
		}
		read := func(ctx context.Context, plan *digest.Plan) (digest.Sum, error) { return j.digestOf(ctx, plan, a) }
		copies = append(copies, export.Copy{
			ID: a.Partition, Rows: a.Rows, Columns: bySchema[a.Schema], Mark: changes.MarkOf(a.Fingerprint), Digest: read,
		})
	}
	return copies, nil
}

// ReportVerdicts shows how each partition compares with its copy, and fails unless all are safe.
func (j *Job) ReportVerdicts(verdicts []export.Verdict) error {
	rows := [][]string{{"PARTITION", "RESULT", "ROWS", "REASON"}}
	var failed []progress.Partition
	for _, v := range verdicts {
		p := progress.Partition{ID: v.ID, Outcome: "same", Rows: v.Rows}
		if v.Dropped {
			p.Outcome, p.Reason = "dropped", "only the archive has it"
		}
		if v.Problem != "" {
			p.Outcome, p.Reason, p.Failed = "differs", v.Problem, true
			failed = append(failed, p)
		}
		j.Meter.Rows.Add(v.Rows)
		j.Partitions = append(j.Partitions, p)
		rows = append(rows, []string{partitionName(p.ID), p.Outcome, strconv.FormatInt(p.Rows, 10), p.Reason})
	}
	var err error
	if !j.Quiet {
		err = j.printTable(rows)
	}
	if failed != nil {
		return fmt.Errorf("%d of %d partitions are not safely archived: %s", len(failed), len(verdicts), listed(failed))
	}
	return err
}
