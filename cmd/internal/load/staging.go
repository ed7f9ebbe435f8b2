package load

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/sqltext"
)

func refusef(format string, args ...any) error {
	reason := fmt.Errorf(format, args...)
	return fmt.Errorf("--resume cannot promise to store each row once: %w; load without it", reason)
}

// checkTable learns what the target is, and says why a load into it cannot be resumed, if it cannot.
func (r *resumer) checkTable(ctx context.Context) error {
	rows, err := r.ask(ctx, "SELECT database, toString(uuid), engine, engine_full, "+
		"arrayStringConcat(dependencies_table, ', '), toValidUTF8(create_table_query), "+serverName+
		" FROM system.tables WHERE "+inSystemTables(r.table))
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return refusef("the user cannot see %s in system.tables", r.table)
	}
	uuid, engine, clauses, views, definition := rows[0][1], rows[0][2], rows[0][3], rows[0][4], rows[0][5]
	switch {
	case strings.HasPrefix(engine, "Replicated") || strings.HasPrefix(engine, "Shared"):
		return refusef("the table is a %s, and what a load has done is recorded on one server only", engine)
	case !strings.HasSuffix(engine, "MergeTree"):
		return refusef("it moves the rows in as parts, which only a MergeTree takes, and the table is a %s", engine)
	case views != "":
		return refusef("it moves the rows in as parts, which the table's materialized views (%s) would not see", views)
	}
	config := r.Read.Config
	r.database, r.target, r.server = rows[0][0], r.table.Name+" "+uuid, rows[0][6]
	r.collapses = engine != "MergeTree" || sqltext.Has(clauses, "TTL")
	r.recipe = digest(definition, config.Columns, config.Exclude,
		config.Round, config.NullAsEmpty, config.NullAsDefault,
		config.Mapping.Zone, fmt.Sprint(config.Mapping.Overrides, config.Structure, r.Read.Dialect))
	return nil
}

func (r *resumer) checkGrants(ctx context.Context) error {
	err := r.rehearse(ctx)
	if hasCode(err, codeAccessDenied, codeReadOnly) {
		return refusef("it needs CREATE TABLE, DROP TABLE, SELECT, INSERT and ALTER on the database %s, "+
			"and the table engines MergeTree and TinyLog: %w", sqltext.Name(r.database), err)
	}
	return err
}

// rehearse takes every step of a load with no rows, so that one that the server refuses is refused now.
func (r *resumer) rehearse(ctx context.Context) error {
	columns, err := r.client.Describe(ctx, r.table.String(), r.Client...)
	if err != nil {
		return err
	}
	for _, c := range columns {
		r.columns = append(r.columns, c.Column)
	}
	// A table that could not be dropped would stay. Servers before 24.11 cannot be asked.
	staging := r.stagingName(r.inputs[0])
	may, err := r.ask(ctx, "CHECK GRANT DROP TABLE ON "+staging.String())
	if err != nil && !hasCode(err, codeSyntax) {
		return err
	}
	if len(may) > 0 && may[0][0] == "0" {
		return &client.Exception{Code: codeAccessDenied, Message: "the user may not drop tables there"}
	}
	if err := r.createLedger(ctx); err != nil {
		return err
	}
	if err := r.createStaging(ctx, staging); err != nil {
		return err
	}
	defer r.discard(ctx, staging)
	if _, err := r.rowsByPartition(ctx, staging); err != nil {
		return err
	}
	if err := r.move(ctx, staging, []string{"all"}); !hasCode(err, codeInvalidPartition) {
		return err
	}
	return nil
}

func (r *resumer) createStaging(ctx context.Context, staging sqltext.Table) error {
	return r.exec(ctx, "CREATE TABLE "+staging.String()+" AS "+r.table.String(), r.allow(r.columns)...)
}

func (r *resumer) drop(ctx context.Context, staging sqltext.Table) error {
	return r.whateverItsSize(ctx, "DROP TABLE IF EXISTS "+staging.String(), "max_table_size_to_drop")
}

// whateverItsSize lifts a limit on what may be dropped only if that is met, as older servers lack the setting.
func (r *resumer) whateverItsSize(ctx context.Context, sql, limit string, options ...client.Option) error {
	err := r.exec(ctx, sql, options...)
	if hasCode(err, codeTooLargeToDrop) {
		return r.exec(ctx, sql, append(options, client.WithSetting(limit, "0"))...)
	}
	return err
}

// discard drops a table that was never staged, even after an interrupt. If it cannot, the next run does.
func (r *resumer) discard(ctx context.Context, staging sqltext.Table) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = r.drop(ctx, staging)
}

func (r *resumer) rowsByPartition(ctx context.Context, table sqltext.Table) (map[string]int64, error) {
	rows, err := r.ask(ctx, "SELECT toString(_partition_id), count() FROM "+table.String()+" GROUP BY _partition_id")
	counts := map[string]int64{}
	for _, row := range rows {
		counts[row[0]], _ = strconv.ParseInt(row[1], 10, 64) // it is a number
	}
	return counts, err
}

func (r *resumer) stagingTables(ctx context.Context) ([]string, error) {
	return r.list(ctx, "name", "system.tables WHERE database = "+sqltext.String(r.database)+
		" AND startsWith(name, "+sqltext.String(r.stagingPrefix())+")")
}

// settle publishes the target's committed tables and drops its abandoned ones. It returns the names of the others.
func (r *resumer) settle(ctx context.Context) (h *history, others []string, _ error) {
	// The ledger comes first: a table that it commits is either in the later list, or has been published.
	h, err := r.readLedger(ctx)
	if err != nil {
		return nil, nil, err
	}
	names, err := r.stagingTables(ctx)
	if err != nil {
		return nil, nil, err
	}
	// Of rows with one key, a ReplacingMergeTree keeps the one that came last.
	slices.SortFunc(names, func(a, b string) int { return slices.Index(h.order, a) - slices.Index(h.order, b) })
	for _, name := range names {
		switch h.stateOf(name) {
		case committed:
			err = r.publish(ctx, h.tables[name])
		case abandoned:
			err = r.drop(ctx, r.beside(name))
		default:
			others = append(others, name)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return h, others, nil
}

// publish moves the rows of a committed table to the target, and drops it once the server says that it is empty.
func (r *resumer) publish(ctx context.Context, e *event) error {
	const movesPerStatement = 200
	staging := r.beside(e.Table)
	var failure error
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(e.Rows)), movesPerStatement) {
		if failure == nil {
			failure = r.move(ctx, staging, ids)
		}
	}
	left, err := r.list(ctx, "total_rows", "system.tables WHERE "+inSystemTables(staging))
	switch {
	case err != nil:
		return cmp.Or(failure, err)
	case len(left) == 0: // an overlapping run has published it
		return nil
	case left[0] != "0":
		return cmp.Or(failure, fmt.Errorf("%s still has %s rows, which the user cannot see", staging, left[0]))
	}
	return r.drop(ctx, staging)
}

// move gives its statement an id that depends on the table alone. The server refuses a second statement
// of that id, so a move never overlaps one that a killed run has left running.
func (r *resumer) move(ctx context.Context, staging sqltext.Table, partitions []string) error {
	commands := make([]string, len(partitions))
	for i, id := range partitions {
		commands[i] = "MOVE PARTITION ID " + sqltext.String(id) + " TO TABLE " + r.beside(r.table.Name).String()
	}
	sql := "ALTER TABLE " + staging.String() + " " + strings.Join(commands, ", ")
	for {
		err := r.whateverItsSize(ctx, sql, "max_partition_size_to_drop", client.WithQueryID(staging.Name))
		if !hasCode(err, codeQueryIsRunning) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// serverName is an expression that differs between servers.
const serverName = "concat(toString(serverUUID()), hostName(), toString(tcpPort()))"

const otherServer = "the statements of this load reach several servers; give the address of one"

// list returns the values of an expression for some rows, in their order. It fails on any server but the one that has
// the target, where a table that is missing would pass for one that has been published.
func (r *resumer) list(ctx context.Context, value, from string) ([]string, error) {
	sql := "SELECT " + serverName + ", toJSONString(groupArray(ifNull(toString(" + value + "), ''))) FROM " + from
	// With more threads, the server could hand the blocks over in another order.
	rows, err := r.ask(ctx, sql, client.WithSetting("max_threads", "1"))
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || rows[0][0] != r.server {
		return nil, errors.New(otherServer)
	}
	var values []string
	err = json.Unmarshal([]byte(rows[0][1]), &values)
	return values, err
}
