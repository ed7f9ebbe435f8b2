package client

import (
	"context"
	"crypto/rand"
	"maps"
	mathrand "math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// fly sends one flush, under one token however often it tries.
func (in *Inserter) fly(f *flight) {
	defer close(f.done)
	r := *in.plan.request
	r.settings, r.tracker = maps.Clone(r.settings), &tracker{}
	if _, has := r.settings[tokenSetting]; has {
		r.settings[tokenSetting] = rand.Text()
	}
	var err error
	sent := false
	for try, wait := 0, 100*time.Millisecond; ; try, wait = try+1, min(2*wait, 10*time.Second) {
		statement := &insertion{ctx: in.ctx, transport: in.client.transport, request: r.again(), columns: in.plan.sent}
		_, err = statement.Write(f.blocks)
		err = statement.end(err)
		sent = sent || statement.upload != nil
		if !Retryable(err) || try == in.limits.retries || sent && !in.repeatable {
			break
		}
		pause(in.ctx, wait+mathrand.N(wait))
	}

	in.mutex.Lock()
	defer in.mutex.Unlock()
	switch {
	case err == nil:
		in.acknowledged += f.rows
	case sent:
		in.failure = &InsertError{in.acknowledged + f.rows, err, in.acknowledged}
	default:
		in.failure = &InsertError{in.acknowledged, err, in.acknowledged}
	}
}

// minWindow is how many blocks a table must remember. One flush alone can make a block in each of 100 partitions.
const minWindow = 100

// dropsRepeats reports whether it is certain that the table drops a flush whose token it has had.
// With materialized views it is not, as each of their tables decides for itself.
func (c *Client) dropsRepeats(ctx context.Context, plan *insertPlan) (bool, error) {
	r := plan.request
	if r.settings[tokenSetting] == "" || !plan.direct || r.retries == 0 {
		return false, nil
	}
	facts, err := c.tableFacts(ctx, r, plan.table)
	engine := facts["engine"]
	if err != nil || !strings.HasSuffix(engine, "MergeTree") || facts["views"] != "0" {
		return false, err
	}
	window, defaults := "non_replicated_deduplication_window", "system.merge_tree_settings"
	if strings.HasPrefix(engine, "Replicated") || strings.HasPrefix(engine, "Shared") {
		window, defaults = "replicated_deduplication_window", "system.replicated_merge_tree_settings"
	}
	rows, _, err := ownRows(ctx, c.transport, r.derive(
		"SELECT (SELECT any(value) FROM "+defaults+" WHERE name = '"+window+"') AS size, "+
			"countIf(name = 'insert_deduplicate' AND value = '0' OR "+
			"name LIKE 'deduplicate_insert%' AND value = 'disable') AS off FROM system.settings"))
	if codeOf(err) != 0 || len(rows) == 0 && err == nil {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	size := rows[0]["size"]
	if _, after, found := sqltext.Cut(facts["engine_full"], window+" ="); found {
		size = strings.Trim(sqltext.First(after), " '")
	}
	n, _ := strconv.Atoi(size)
	return n >= minWindow && rows[0]["off"] == "0", nil
}
