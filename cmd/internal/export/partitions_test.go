package export

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/cmd/internal/digest"
	"github.com/ch-arrow/charrow/typemap"
)

func (s *script) partitions(selection Selection) *Partitions {
	source, err := s.source(selection)
	require.NoError(s.t, err)
	p, err := source.StoredPartitions(s.t.Context())
	require.NoError(s.t, err)
	return p
}

func (s *script) parts(rows ...[]string) {
	for i := range rows {
		rows[i] = append(rows[i], "1", "1", "0")
	}
	s.texts("system.parts", "id name hash rows block version due", rows...)
}

// newSyncScript has the partitions a and b, of five rows each.
func newSyncScript(t *testing.T) *script {
	t.Helper()
	s := newScript(t)
	s.texts("count(), ", "id rows sum", []string{"a", "5", "7"}, []string{"b", "5", "8"})
	s.parts([]string{"a", "a_1", "x", "5"}, []string{"b", "b_2", "y", "5"})
	s.lines("create_table_query", "CREATE TABLE e (id UInt64)")
	s.texts("system.mutations", "id")
	return s
}

func TestHintsFollowWhatASelectGives(t *testing.T) {
	s := newSyncScript(t)
	hints := func(selection Selection) map[string]string {
		found, err := s.partitions(selection).Hints(t.Context())
		require.NoError(t, err)
		return found
	}
	first, final := hints(Selection{}), hints(Selection{Final: true})
	require.Len(t, first, 2)

	s.parts([]string{"b", "b_2", "y", "5"}, []string{"a", "a_1", "x", "5"},
		[]string{"patch-f0-b", "patch-f0-b_3", "z", "1"})
	patched := hints(Selection{})
	assert.Len(t, patched, 2)
	assert.Equal(t, first["a"], patched["a"])
	assert.NotEqual(t, first["b"], patched["b"])
	assert.NotEqual(t, final["a"], hints(Selection{Final: true})["a"])

	s.lines("system.mutations WHERE NOT is_done", "mutation_4.txt")
	assert.NotEqual(t, first["a"], hints(Selection{})["a"])
	s.refuse("system.parts", codeAccessDenied)
	assert.Empty(t, hints(Selection{}))
}

func TestFinalCrossesPartitionsUnlessTheKeyRulesItOut(t *testing.T) {
	for keys, want := range map[[2]string]bool{
		{"day", "id"}: true, {"toYYYYMM(ts)", "toDate(ts), id"}: true, {"(a, b % 4)", "a"}: true, {"", "id"}: true,
		{"day", "id, day"}: false, {"toYYYYMM(ts)", "ts"}: false, {"toDate(ts)", "toDate(ts), id"}: false,
		{"(a, b % 4)", "b, a"}: false,
	} {
		source, err := newScript(t).source(Selection{Final: true})
		require.NoError(t, err)
		source.facts.partitionKey, source.facts.sortingKey = keys[0], keys[1]
		assert.Equal(t, want, source.crossesPartitions(), keys)
	}
}

func TestCountsTellSelectedRowsFromAll(t *testing.T) {
	s := newSyncScript(t)
	s.texts("AND (id > 3", "id rows sum", []string{"b", "2", "0"})
	p := s.partitions(Selection{Where: "id > 3"})
	assert.True(t, p.Terms.Repeatable)
	selected, all, err := p.Count(t.Context(), []string{"c"})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"b": 2}, selected)
	assert.Equal(t, map[string]int64{"a": 5, "b": 5}, all)
	assert.Contains(t, s.last().SQL, "WHERE NOT has(['c'], _partition_id) GROUP BY")

	p.Expect(selected)
	rows, err := p.Open(t.Context(), "b")
	require.NoError(t, err)
	defer rows.Release()
	assert.Contains(t, s.last().SQL, "_partition_id = 'b' AND (id > 3")
	assert.Equal(t, p.Identity, p.Dataset().Identity)

	s.lines("EXPLAIN QUERY TREE", plainTree+
		"\n  WHERE\n    FUNCTION id: 4, function_name: dictHas, function_type: ordinary")
	assert.False(t, s.partitions(Selection{Where: "dictHas('d', id)"}).Terms.Repeatable)
}

func copyOf(id string, rows int64, hash uint64, columns []digest.Column, err error) Copy {
	return Copy{id, rows, columns, "", false, func(context.Context, *digest.Plan) (digest.Sum, error) {
		return digest.Sum{Rows: rows, Hash: hash}, err
	}}
}

func TestCompare(t *testing.T) {
	s := newSyncScript(t)
	p := s.partitions(Selection{})
	verdicts := func(ids []string, copies ...Copy) string {
		found, err := p.Compare(t.Context(), copies, ids)
		require.NoError(t, err)
		return fmt.Sprint(found)
	}
	a, onlyA := copyOf("a", 5, 7, p.Columns, nil), []string{"a"}
	assert.Equal(t, "[{a 5 false } {b 0 false the archive lacks it} {c 1 true }]",
		verdicts(nil, a, copyOf("c", 1, 0, nil, nil)))
	assert.Contains(t, verdicts([]string{"z"}, a), "neither")
	text := typemap.Origin{Type: &typemap.Type{Kind: typemap.String}}
	retyped := []digest.Column{p.Columns[0], {Name: "day", Origin: text}}
	for problem, c := range map[string]Copy{
		"its values differ":           copyOf("a", 5, 9, p.Columns, nil),
		"5 rows, and the archive 4":   copyOf("a", 4, 7, p.Columns, nil),
		`lacks the column "day"`:      copyOf("a", 5, 7, p.Columns[:1], nil),
		"Date, and in the archive St": copyOf("a", 5, 7, retyped, nil),
		"unreadable":                  copyOf("a", 5, 7, p.Columns, errors.New("unreadable")),
	} {
		assert.Contains(t, verdicts(onlyA, c), problem)
	}

	s.lines("EXPLAIN json", `[{"Plan": {"Row level filter column": "less(id, 9_UInt8)"}}]`)
	s.parts([]string{"a", "a_1", "x", "6"})
	p = s.partitions(Selection{})
	assert.Contains(t, verdicts(onlyA, a), "a row policy may hide")
	s.refuse("system.parts", codeAccessDenied)
	_, err := p.Compare(t.Context(), []Copy{a}, nil)
	assert.ErrorContains(t, err, "log in as a user who sees every row")
}

func TestRenamesAreToldByTheValues(t *testing.T) {
	p := newSyncScript(t).partitions(Selection{})
	before := []digest.Column{p.Columns[0], {Name: "date", Origin: p.Columns[1].Origin}}
	schema := arrow.NewSchema([]arrow.Field{{Name: "date", Type: arrow.FixedWidthTypes.Date32}}, nil)
	renamed := func(hash uint64, values string) map[string]string {
		witness := Copy{"a", 5, before, "", false, func(ctx context.Context, plan *digest.Plan) (digest.Sum, error) {
			rows := array.NewJSONReader(strings.NewReader(values), schema)
			defer rows.Release()
			_, err := plan.Of(ctx, rows)
			return digest.Sum{Rows: 5, Hash: hash}, err
		}}
		names, err := p.Renamed(t.Context(), []Copy{copyOf("b", 4, 8, before, nil), witness})
		require.NoError(t, err)
		return names
	}
	assert.Equal(t, map[string]string{"date": "day"}, renamed(7, `{"date": 1} {"date": 2}`))
	assert.Empty(t, renamed(9, `{"date": 1} {"date": 2}`))
	assert.Empty(t, renamed(7, `{"date": 0} {"date": 0}`))
}

func TestFetchedColumnsFinishTheDigest(t *testing.T) {
	s := newSyncScript(t)
	s.rows("SELECT `id`", "id UInt64, doc JSON")
	p := s.partitions(Selection{})
	digests := func(rows ...string) (map[string]digest.Sum, error) {
		s.rows("indexOf", "at UInt32, hash UInt64, doc JSON", rows...)
		return p.Digests(t.Context(), []string{"a", "b", "c"})
	}
	sums, err := digests(`[0, 1, "{\"k\":1}"]`, `[1, 1, "{\"k\":1}"]`, `[2, 1, "{\"k\":2}"]`)
	require.NoError(t, err)
	assert.EqualValues(t, 1, sums["a"].Rows)
	assert.Equal(t, sums["a"], sums["b"])
	assert.NotEqual(t, sums["a"], sums["c"])
	_, err = digests(`[3, 1, "{}"]`)
	assert.ErrorContains(t, err, "other digests")
}

func TestComputedColumns(t *testing.T) {
	week, ok := ParseComputed("CAST(day AS Date32) + 1 as `the week`")
	require.True(t, ok)
	assert.Equal(t, Computed{"the week", "CAST(day AS Date32) + 1"}, week)
	for _, text := range []string{"day", "CAST(day AS Date32)", "a b c"} {
		_, ok := ParseComputed(text)
		assert.False(t, ok, text)
	}

	s := newScript(t)
	s.lines("DESCRIBE (", "unnamed")
	for _, query := range []string{"", "SELECT 1"} {
		src := s.dataset(Selection{Query: query, Computed: []Computed{week}}, 0, 1, 1)
		assert.Equal(t, []string{"the week"}, src.Computed)
	}
	_, err := s.source(Selection{Computed: []Computed{{"day", "id"}}})
	require.ErrorContains(t, err, "would stand in")
	for line, message := range map[string]string{
		"FUNCTION id: 2, function_name: rand, function_type: ordinary": "rand()",
		"FUNCTION id: 2, function_name: max, function_type: aggregate": "max()",
		"COLUMN id: 2, column_name: _part":                             "merges change _part",
		"QUERY id: 2":                                                  "other rows",
	} {
		s.lines("EXPLAIN QUERY TREE", "QUERY id: 0\n  PROJECTION\n    "+line)
		_, err := s.source(Selection{Computed: []Computed{week}})
		assert.ErrorContains(t, err, message)
	}
}
