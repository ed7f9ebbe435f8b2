package load

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// ledgerName is the table, one in each database, in which loads that can be resumed say what they have done.
// Its engine, TinyLog, adds the rows of one insert at once and keeps all in their order.
const ledgerName = "_charrow_loads"

// state is where a staging table stands.
type state string

const (
	filling   state = ""          // the ledger does not know it
	staged    state = "staged"    // it has all rows of its files
	committed state = "committed" // they are in the target, or must be moved there
	abandoned state = "abandoned" // it must not be used
	forgotten state = "forgotten" // its rows have since been deleted from the target
)

// event is a row of the ledger: a staging table enters a state.
type event struct {
	Table string `json:"table"`
	State state  `json:"state"`
	// These come with the state staged.
	Files  []string         `json:"files,omitempty"`  // their fingerprints
	Recipe string           `json:"recipe,omitempty"` // a digest of the target's definition and of the options
	Rows   map[string]int64 `json:"rows,omitempty"`   // by partition
	// Shares has the ids of those files that have a lake.Lineage, by their share.
	Shares map[string][]string `json:"shares,omitempty"`
}

// history is the outcome of the ledger's events for one target. Runs may overlap, and a killed run's last statement
// may arrive late, so an event is only a request. Whoever reads the ledger grants the same ones:
//
//	staged    A, file 1     granted
//	staged    B, file 1     B is abandoned, as A has the file
//	committed A             granted
//	abandoned A             void, as A is committed
//	committed B             void, as B is abandoned
type history struct {
	tables map[string]*event // with the present state
	order  []string          // in which they were staged
	owners map[string]*event // the staged or committed table of each file
}

func newHistory(events []event) *history {
	h := &history{tables: map[string]*event{}, owners: map[string]*event{}}
	for _, e := range events {
		h.apply(e)
	}
	return h
}

func (h *history) apply(e event) {
	switch from := h.stateOf(e.Table); {
	case from == filling && e.State == staged:
		h.tables[e.Table] = &e
		if slices.ContainsFunc(e.Files, func(file string) bool { return h.owners[file] != nil }) {
			e.State = abandoned
			return
		}
		h.order = append(h.order, e.Table)
		for _, file := range e.Files {
			h.owners[file] = &e
		}
	case from == filling && e.State == abandoned:
		h.tables[e.Table] = &e
	case from == staged && e.State == committed:
		h.tables[e.Table].State = committed
	case from == staged && e.State == abandoned, from == committed && e.State == forgotten:
		h.tables[e.Table].State = e.State
		for _, file := range h.tables[e.Table].Files {
			delete(h.owners, file)
		}
	}
}

func (h *history) stateOf(table string) state {
	if e := h.tables[table]; e != nil {
		return e.State
	}
	return filling
}

func (r *resumer) ledger() sqltext.Table { return r.beside(ledgerName) }

func (r *resumer) createLedger(ctx context.Context) error {
	return r.exec(ctx, "CREATE TABLE IF NOT EXISTS "+r.ledger().String()+
		" (time DateTime, target String, event String) ENGINE = TinyLog "+
		"COMMENT 'The files that ch2parquet load --resume has stored in the tables of this database'")
}

func (r *resumer) record(ctx context.Context, events ...event) error {
	if len(events) == 0 {
		return nil
	}
	texts := make([]string, len(events))
	for i, e := range events {
		text, _ := json.Marshal(e) // plain values cannot fail
		texts[i] = string(text)
	}
	return r.exec(ctx, fmt.Sprintf(
		"INSERT INTO %s SELECT now(), %s, arrayJoin(%s) FROM system.one WHERE NOT throwIf(%s != %s, %s)",
		r.ledger(), sqltext.String(r.target), arrayOf(texts),
		serverName, sqltext.String(r.server), sqltext.String(otherServer)))
}

func (r *resumer) readLedger(ctx context.Context) (*history, error) {
	rows, err := r.list(ctx, "event", r.ledger().String()+" WHERE target = "+sqltext.String(r.target))
	if err != nil {
		return nil, err
	}
	events := make([]event, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal([]byte(row), &events[i]); err != nil {
			return nil, fmt.Errorf("a row of %s is damaged: %w", r.ledger(), err)
		}
	}
	return newHistory(events), nil
}
