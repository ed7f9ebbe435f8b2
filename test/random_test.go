//go:build integration

package test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomTable returns a dump of a structure and values from ClickHouse's own generators, in several blocks.
func randomTable(t *testing.T, seed int) string {
	t.Helper()
	structure := text(t, fmt.Sprintf("SELECT generateRandomStructure(8, %d)", seed))
	return dump(t, fmt.Sprintf("SELECT * FROM generateRandom($$%s$$, %d, 12, 3) LIMIT 300", structure, seed),
		"max_block_size=110")
}

// randomOverrides are the forms in which every random value fits: ticks may pass
// Arrow's range, decimals their precision, and strings need not be text.
var randomOverrides = []string{"--as", "DateTime64=integer", "--as", "Decimal=text", "--as", "Interval=integer"}

// randomDynamicTable returns a dump of the types that ClickHouse's generators lack, nested at random.
func randomDynamicTable(t *testing.T, seed uint64, settings ...string) string {
	t.Helper()
	g := generator{rand.New(rand.NewPCG(seed, 1))}
	var columns []string
	for i := range 5 {
		columns = append(columns, fmt.Sprintf("%s AS c%d", g.value(3), i))
	}
	return dump(t, "SELECT "+strings.Join(columns, ", ")+" FROM numbers(60)",
		append(settings, "max_block_size=25", "max_query_size=10000000")...)
}

type generator struct{ *rand.Rand }

func (g generator) hash() string { return fmt.Sprintf("cityHash64(number, %d)", g.IntN(1e6)) }

func (g generator) choose(options ...string) string {
	return fmt.Sprintf("[%s][%s %% %d + 1]", strings.Join(options, ", "), g.hash(), len(options))
}

func (g generator) scalar() string {
	forms := []string{
		"toInt8(%s)", "toUInt64(%s)", "toInt256(%s) * " +
			"-1000000000000", "reinterpretAsFloat64(%s)", "reinterpretAsFloat32(toUInt32(%s))",
		"reinterpretAsString(%s)", "toString(%s %% 5)", "toLowCardinality(toString(%s %% 3))", "toDate(%s %% 60000)",
		"toDateTime(%s %% 4000000000, 'America/New_York')", "fromUnixTimestamp64Micro(toInt64(%s %% " +
			"1000000000000000), 'UTC')",
		"toDecimal128(%s, 7)", "reinterpretAsUUID(%s)", "toIPv4(toUInt32(%s))", "toBool(%s %% 2)", "(%s %% 9, " +
			"1.5)::Point",
		"toFixedString(toString(%s %% 99), 3)", "toIntervalWeek(%s %% 99)", "(%s %% 2)::Enum8('a' = 0, 'b\"' = 1)",
	}
	return fmt.Sprintf(forms[g.IntN(len(forms))], g.hash())
}

func (g generator) value(depth int) string {
	if depth == 0 {
		return g.scalar()
	}
	switch g.IntN(6) {
	case 0:
		return fmt.Sprintf("arrayResize([%s], %s %% 2)", g.value(depth-1), g.hash())
	case 1:
		return fmt.Sprintf("tuple(%s, %s)", g.value(depth-1), g.scalar())
	case 2:
		return fmt.Sprintf("map(toString(%s %% 9), %s)", g.hash(), g.value(depth-1))
	case 3:
		return fmt.Sprintf("CAST(%s, 'JSON(max_dynamic_paths=%d, max_dynamic_types=%d)')",
			g.choose(g.document(2), g.document(2), "'{}'"), g.IntN(5), g.IntN(3))
	}
	members := []string{"NULL", g.value(depth - 1), g.scalar(), g.scalar()}
	limit := g.IntN(4)
	for i, member := range members {
		members[i] = fmt.Sprintf("CAST(%s, 'Dynamic(max_types=%d)')", member, limit)
	}
	return g.choose(members...)
}

func (g generator) document(depth int) string {
	parts := []string{"'{'"}
	for i, key := range g.Perm(5)[:1+g.IntN(4)] {
		values := []string{
			"toString(" + g.hash() +
				")", "'-7'", "'2.0'", "'true'", "'null'", `'"é\\n"'`, `'"2020-01-01"'`, `'"2020-01-01 10:00:00"'`,
			"'[]'", "'[1,null]'", `'[1,"a"]'`, "'[[0.5]]'",
		}
		value := g.choose(values[g.IntN(len(values))], values[g.IntN(len(values))])
		if depth > 0 && g.IntN(3) == 0 {
			value = g.choose(g.document(depth-1), "concat('[', "+g.document(depth-1)+", ']')")
		}
		parts = append(parts, fmt.Sprintf(`'%s"k%d":'`, ","[:min(i, 1)], key), value)
	}
	return "concat(" + strings.Join(parts, ", ") + ", '}')"
}
