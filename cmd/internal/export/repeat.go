package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/sqltext"
)

// Each unit runs the source's query again, with a condition of its own. Together they hold each row once only if
// every run has the same rows, with the same keys. An audit looks for whatever could make two runs over the same
// data differ. What it cannot see into counts against the source.
type audit struct {
	*Source
	doubt   string           // the first reason found, such as "it uses LIMIT"
	tables  map[string]table // all that are read, by name
	filters []string         // what makes the rows this user's own, such as the conditions of row policies
}

func (a *audit) doubtf(format string, args ...any) {
	a.doubt = cmp.Or(a.doubt, fmt.Sprintf(format, args...))
}

// query checks a query and all that it reads, and returns its tree.
func (a *audit) query(ctx context.Context, sql string) (*node, error) {
	root, err := a.explain(ctx, sql)
	if refused(err) {
		a.doubtf("the server does not explain it (%.200v)", err)
		return &node{}, nil
	}
	if err != nil {
		return nil, err
	}
	return root, a.tree(ctx, root)
}

func (a *audit) explain(ctx context.Context, sql string) (*node, error) {
	options := a.accept(cutsBeyondScan)
	const analyzer = "allow_experimental_analyzer" // only it has a tree; it is on by default from 24.3
	if a.profile.Allows(analyzer) {
		options = append(options, client.WithSetting(analyzer, "1"))
	}
	rows, err := a.askRows(ctx, "EXPLAIN QUERY TREE "+sql, options...)
	var lines []string
	for _, row := range rows {
		lines = append(lines, row.Values[0])
	}
	return parseTree(lines), err
}

// tree checks a node and all under it.
func (a *audit) tree(ctx context.Context, root *node) error {
	var functions []string
	for n := range root.all() {
		if construct := unstable(n); construct != "" {
			a.doubtf("it uses %s", construct)
		}
		if n.attribute("function_type") == "ordinary" {
			functions = append(functions, n.attribute("function_name"))
		}
		if n.kind() == "TABLE" && n.attribute("temporary_table_name") == "" {
			if err := a.tableNamed(ctx, n.attribute("table_name")); err != nil {
				return err
			}
		}
	}
	return a.functions(ctx, functions)
}

// These give the same rows for the same data, in whatever order it is read.
var (
	stableAggregates     = []string{"count", "min", "max", "uniqExact", "countDistinct", "sum"}
	stableJoins          = []string{"", "UNSPECIFIED", "ALL", "ANTI"}
	stableTableFunctions = []string{
		"numbers", "numbers_mt", "zeros", "generate_series", "generateseries", "values", "format", "dictionary",
		"file", "s3", "gcs", "hdfs", "azureblobstorage", "mysql", "postgresql", "sqlite",
	}
	stableEngines = []string{
		"SystemOne", "Dictionary", "Set", "Join", "Buffer", "Null", "EmbeddedRocksDB", "KeeperMap", "MaterializedView",
		"MySQL", "PostgreSQL", "SQLite",
	}
)

// unstable names the construct of a node if its result can depend on the order of rows, or on chance.
func unstable(n *node) string {
	function := n.attribute("function_name")
	switch kind := n.kind(); {
	case kind == "LIMIT" || kind == "OFFSET" || kind == "LIMIT BY":
		return kind
	case kind == "JOIN" && n.attribute("kind") == "PASTE":
		return "PASTE JOIN"
	case kind == "JOIN" && !slices.Contains(stableJoins, n.attribute("strictness")):
		return n.attribute("strictness") + " JOIN"
	case kind == "SORT" && n.attribute("with_fill") == "1":
		return "WITH FILL"
	case n.attribute("sample_size") != "":
		return "SAMPLE"
	case n.attribute("function_type") == "window":
		return "the window function " + function
	case n.attribute("function_type") == "aggregate":
		rounds := strings.HasPrefix(function, "sum") && strings.Contains(n.line, "Float")
		if rounds || !slices.Contains(stableAggregates, strings.TrimSuffix(function, "If")) {
			return "the aggregate function " + function
		}
	case kind == "TABLE_FUNCTION":
		if name := n.attribute("table_function_name"); !slices.Contains(stableTableFunctions, strings.ToLower(name)) {
			return "the table function " + name
		}
	case strings.HasPrefix(n.line, "SETTINGS "): // some of them do not work in a subquery, and some cut it
		for _, setting := range strings.Fields(n.line)[1:] {
			name, _, _ := strings.Cut(setting, "=")
			if name != "final" && !onlyTunes(name) || strings.Contains(name, "overflow_mode") {
				return "the setting " + name
			}
		}
	}
	return ""
}

// The server marks as not deterministic some functions that are the same for one user and the same data.
// Older servers mark none, so the starts of the names of those that are not are listed too.
var (
	stableFunctions   = []string{"arrayjoin", "currentuser", "timezone", "dict", "joinget", "regionto"}
	unstableFunctions = []string{
		"rand", "now", "today", "yesterday", "utctimestamp", "utc_timestamp", "curdate", "current", "generate", "fuzz",
		"rownumber", "blocknumber", "blocksize", "running", "neighbor", "lowcardinality", "arrayshuffle", "arrayrandom",
		"arraypartial", "uptime", "hostname", "queryid", "initialquery", "filesystem", "getsetting",
	}
)

func (a *audit) functions(ctx context.Context, names []string) error {
	startsWith := func(name string, prefixes []string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool {
			return strings.HasPrefix(strings.ToLower(name), prefix)
		})
	}
	if slices.Contains(names, "currentUser") { // another user's slice would have other rows
		user, err := a.askValue(ctx, "SELECT currentUser() FROM system.one")
		if err != nil {
			return err
		}
		a.filters = append(a.filters, user)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return startsWith(name, stableFunctions) })
	for _, name := range names {
		if startsWith(name, unstableFunctions) {
			a.doubtf("it uses %s()", name)
		}
	}
	if len(names) == 0 || a.doubt != "" {
		return nil
	}
	slices.Sort(names)
	rows, err := a.ask(ctx, "SELECT name, COLUMNS('^(origin|deterministic)$') FROM system.functions "+
		"WHERE has("+arrayOf(slices.Compact(names))+", name)")
	for _, row := range rows {
		marked := row.Named("deterministic")
		if marked != "1" && (marked != "" || row.Named("origin") != "System") {
			a.doubtf("it uses %s()", row.Named("name"))
		}
	}
	return err
}

// tableNamed checks a table that a tree names, without quotes, as database.table.
func (a *audit) tableNamed(ctx context.Context, name string) error {
	if _, seen := a.tables[name]; seen {
		return nil
	}
	database, rest, _ := strings.Cut(name, ".")
	found, err := a.lookUp(ctx, isTable(sqltext.Table{Database: database, Name: rest}))
	if err != nil {
		return err
	}
	if len(found) == 0 {
		a.doubtf("the definition of %s cannot be seen", name)
		return nil
	}
	return a.table(ctx, found[0])
}

func (t table) plainName() string { return t.Database + "." + t.Name }

func (a *audit) table(ctx context.Context, t table) error {
	if _, seen := a.tables[t.plainName()]; seen {
		return nil
	}
	a.tables[t.plainName()] = t
	switch {
	case t.engine == "View":
		if _, err := a.query(ctx, t.query); err != nil {
			return err
		}
	case t.isDistributed() || t.engine == "Merge":
		members, err := a.behind(ctx, t)
		if err != nil {
			return err
		}
		if len(members) == 0 {
			a.doubtf("the tables behind %s cannot be seen", t.plainName())
		}
		for _, member := range members {
			if err := a.table(ctx, member); err != nil {
				return err
			}
		}
	case !t.isLocal() && !t.readsFiles() && !slices.Contains(stableEngines, t.engine):
		a.doubtf("%s has the engine %s", t.plainName(), t.engine)
	}
	if a.doubt != "" {
		return nil
	}
	return a.policies(ctx, t)
}
