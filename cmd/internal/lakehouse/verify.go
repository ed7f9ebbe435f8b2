package lakehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/job"
)

// Verify checks the table's files against its metadata and, if a source is named, their rows against the source's.
func (o *Options) Verify(j *job.Job, ctx context.Context) error {
	if err := j.CheckVerify(); err != nil {
		return err
	}
	v, err := o.view(ctx, j)
	if err != nil {
		return err
	}
	s := newSurvey(v)
	if len(s.holdings) > 0 && len(s.strangers) > 0 {
		stray := fmt.Errorf("%d files have rows that no sync wrote, such as %s",
			len(s.strangers), s.nameOf(s.strangers[0]))
		if j.Sync.Redo == nil {
			return fmt.Errorf("%w; to compare some partitions all the same, name them with --partition", stray)
		}
		j.Notice(stray.Error())
	}
	var doubtful []string
	for _, h := range s.all() {
		if h.doubtful {
			doubtful = append(doubtful, h.ids...)
		}
	}
	if doubtful != nil {
		j.Notice("another engine may have changed values of " + listOf(doubtful) + "; only the source can tell")
	}
	if j.Selection.Table != "" {
		return compare(ctx, j, s)
	}
	c, err := newCopies(ctx, j, s, nil)
	if err != nil {
		return err
	}
	err = v.checkFiles(ctx, v.files)
	for _, h := range s.all() {
		err = cmp.Or(err, c.checkRows(h))
	}
	if err != nil {
		return err
	}
	for _, task := range v.files {
		j.Meter.Add(task.File.Count(), task.File.FileSizeBytes(), 1)
	}
	if !j.Quiet {
		_, err = fmt.Fprintf(j.Stdout, "%d files are as the table's metadata says\n", len(v.files))
	}
	return err
}

// checkFiles compares the size and the rows of each file, and the checksums that are known.
func (v *view) checkFiles(ctx context.Context, tasks []table.FileScanTask) error {
	if err := v.audit(ctx, tasks); err != nil {
		return err
	}
	for _, task := range tasks {
		if _, err := v.outline(ctx, task.File); err != nil {
			return fmt.Errorf("%s: %w", v.nameOf(task), err)
		}
	}
	return nil
}

func (c *copies) checkRows(h *holding) error {
	switch {
	case c.rows[h] != c.recorded(h):
		return fmt.Errorf("another engine has changed the copy of %s: it has %d rows, and %d were written",
			listOf(h.ids), c.rows[h], c.recorded(h))
	case h.doubtful && c.hasOlderFiles(h):
		return fmt.Errorf("another engine has rolled the copy of %s back to an earlier one", listOf(h.ids))
	}
	return nil
}

// listOf names partitions as the report does.
func listOf(ids []string) string { return cmp.Or(strings.Join(ids, ", "), "all") }

func compare(ctx context.Context, j *job.Job, s *survey) error {
	if len(s.layouts) == 0 {
		return errors.New("no sync has committed to this Iceberg table, so it has no ClickHouse types to compare by")
	}
	server, err := j.OpenServer(ctx)
	if err != nil {
		return err
	}
	source, err := server.StoredPartitions(ctx)
	if err != nil {
		return err
	}
	ids := j.Sync.Redo
	if _, isWhole := s.holdings[""]; !source.ByPartition || isWhole || len(s.holdings) == 0 {
		if ids != nil || source.ByPartition {
			j.Notice("the Iceberg table or the source has no partitions, so the two are compared as a whole")
		}
		source.ByPartition, ids = false, nil
		s.join()
	}
	c, err := newCopies(ctx, j, s, source)
	if err != nil {
		return err
	}
	var archived []export.Copy
	for _, id := range slices.Sorted(maps.Keys(s.holdings)) {
		archived = append(archived, c.copyOf(id))
	}
	verdicts, err := source.Compare(ctx, archived, ids)
	if err != nil {
		return err
	}
	// Against the wrong table or server, every partition may look dropped.
	comparedNone := !slices.ContainsFunc(verdicts, func(v export.Verdict) bool { return !v.Dropped })
	for i, v := range verdicts {
		h := s.holdings[v.ID]
		switch {
		case v.Problem != "" && h != nil && len(h.ids) > 1:
			verdicts[i].Problem = reasonMerged + ", and together they differ from the source, or it has dropped some"
		case !v.Dropped:
		case comparedNone && source.Terms.IsForeign(&changes.Archived{Fingerprint: s.records[v.ID].Fingerprint}):
			verdicts[i].Problem = job.NothingToCompare
		default:
			if err := cmp.Or(c.checkRows(h), s.checkFiles(ctx, h.files)); err != nil {
				verdicts[i].Problem = err.Error()
			}
		}
	}
	return cmp.Or(ctx.Err(), j.ReportVerdicts(verdicts))
}

// join makes one partition of all files.
func (s *survey) join() {
	whole := record{Fingerprint: s.records[""].Fingerprint}
	for _, task := range s.files {
		whole.Rows += task.File.Count()
	}
	s.state = s.clone()
	if _, isRecorded := s.records[""]; !isRecorded {
		s.records[""] = whole
	}
	s.holdings = map[string]*holding{}
	if len(s.files) > 0 {
		s.holdings[""] = &holding{ids: []string{""}, files: s.files}
	}
}
