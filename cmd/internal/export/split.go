package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

const partitionID = "_partition_id"

// split is how the rows are shared out: by partition, by a key, or, if it is zero, not at all.
// It depends on definitions and grants, never on the data, so that slices agree on it whenever they start.
type split struct {
	partitions bool
	key        string // in parentheses
	keyType    *typemap.Type
	ordered    bool // the key can be cut into ranges
}

func (s split) String() string {
	switch {
	case s.partitions:
		return "partitions"
	case s.key != "":
		return "key"
	}
	return "none"
}

// chooseSplit returns the split, and the audit that allows it. If the audit has a doubt, there is no split.
func (s *Source) chooseSplit(ctx context.Context) (split, *audit, error) {
	a := &audit{Source: s, tables: map[string]table{}}
	if name := s.givenCut(); name != "" {
		a.doubtf("the setting %s cuts it", name)
		return split{}, a, nil
	}
	chosen, err := s.candidate(ctx)
	if err != nil || chosen == (split{}) {
		return split{}, a, err
	}

	if chosen.partitions {
		// Whatever is behind a Distributed table, a source without partitions is read by one unit only.
		a.tables[s.facts.plainName()] = s.facts
		err = a.policies(ctx, s.facts)
	} else if s.Table != "" {
		err = a.table(ctx, s.facts)
	}
	tree := &node{}
	if err == nil && (s.Where != "" || s.Key != "") {
		value := "1"
		if chosen.key != "" {
			value = chosen.key
		}
		tree, err = a.query(ctx, "SELECT "+value+s.from())
	}
	for n := range tree.section("PROJECTION").all() {
		if n.attribute("function_name") == "arrayJoin" {
			a.doubtf("its key has several values for a row")
		}
	}
	if err != nil || a.doubt != "" {
		return split{}, a, err
	}
	if chosen.key != "" {
		chosen.ordered, err = a.isOrdered(ctx, chosen, tree)
	}
	return chosen, a, err
}

// candidate returns the user's key, or else the table's partitions, or else the start of its primary key.
func (s *Source) candidate(ctx context.Context) (split, error) {
	if s.Key != "" {
		chosen, err := s.byKey(ctx, s.Key)
		if err != nil {
			return split{}, fmt.Errorf("the key: %w", err)
		}
		return chosen, nil
	}
	// FINAL collapses rows across partitions, so it cannot be read by partition.
	partitioned := s.facts.isMergeTree() && s.facts.partitionKey != "" || s.facts.isDistributed()
	if partitioned && !s.isFinal() && !s.hidesPartitionID {
		_, err := s.typeOf(ctx, partitionID)
		if !refused(err, codeAccessDenied, codeUnknownIdentifier) {
			return split{partitions: true}, err
		}
	}
	if !s.facts.isMergeTree() || s.facts.primaryKey == "" {
		return split{}, nil
	}
	chosen, err := s.byKey(ctx, sqltext.First(s.facts.primaryKey))
	if refused(err, codeAccessDenied) {
		return split{}, nil
	}
	return chosen, err
}

func (s *Source) byKey(ctx context.Context, key string) (split, error) {
	key = sqltext.Expression(key)
	t, err := s.typeOf(ctx, key)
	if err != nil {
		return split{}, err
	}
	if hasManyEncodings(t) {
		return split{}, fmt.Errorf("equal values of %s can have different bytes; choose a key of another type", t)
	}
	return split{key: key, keyType: t}, nil
}

// typeOf also shows that the user may read the expression.
func (s *Source) typeOf(ctx context.Context, expression string) (*typemap.Type, error) {
	result, err := s.client.Query(ctx, "SELECT "+expression+s.from()+" LIMIT 0", s.options...)
	if err != nil {
		return nil, err
	}
	defer result.Release()
	for result.Next() {
		continue
	}
	if err := result.Err(); err != nil {
		return nil, err
	}
	if result.Schema().NumFields() != 1 {
		return nil, errors.New("it is not one expression")
	}
	return typemap.Infer(result.Schema().Field(0))
}

func hasManyEncodings(t *typemap.Type) bool {
	return t.Kind == typemap.JSON || t.Kind == typemap.Dynamic || t.Kind == typemap.AggregateFunction ||
		slices.ContainsFunc(t.Elems, hasManyEncodings)
}

// totallyOrdered returns the type of a key's values if any two of them are equal, less or greater, or else nil.
// That rules out floats, for their NaN, and all that can hold a NULL.
func totallyOrdered(t *typemap.Type) *typemap.Type {
	if t.Kind == typemap.LowCardinality {
		t = t.Elems[0]
	}
	others := []typemap.Kind{
		typemap.Decimal, typemap.String, typemap.FixedString, typemap.Date, typemap.Date32, typemap.DateTime,
		typemap.DateTime64, typemap.Enum8, typemap.Enum16, typemap.UUID, typemap.IPv4, typemap.IPv6,
	}
	if t.Kind.IsInteger() || slices.Contains(others, t.Kind) {
		return t
	}
	return nil
}

// isOrdered reports whether ranges of the key are both safe and of use. They are of use if the key leads a primary
// key. They are safe if the server skips data by comparing nothing but that key's own values: where it applies
// functions to the ends of a range, such as a partition key's toDate(ts), an overflow would make it skip rows.
func (a *audit) isOrdered(ctx context.Context, chosen split, tree *node) (bool, error) {
	t, key := a.facts, bareLexemes(chosen.key)
	if a.Table == "" {
		name, column := tree.origin(0)
		t, key = a.tables[name], []string{column}
	}
	if t.isDistributed() {
		members, err := a.behind(ctx, t)
		if err != nil || len(members) != 1 {
			return false, err
		}
		t = members[0]
	}
	first := sqltext.First(t.primaryKey)
	if totallyOrdered(chosen.keyType) == nil || !t.isMergeTree() || !slices.Equal(key, bareLexemes(first)) {
		return false, nil
	}
	others := bareLexemes(t.primaryKey[len(first):])
	if partitionKey := bareLexemes(t.partitionKey); !slices.Equal(partitionKey, key) {
		others = append(others, partitionKey...)
	}
	for i, lexeme := range key {
		isColumn := !strings.ContainsAny(lexeme, "(),") && (i+1 == len(key) || key[i+1] != "(")
		if isColumn && slices.Contains(others, lexeme) {
			return false, nil
		}
	}
	return !sqltext.HasWord(t.engineClause, "DESC"), nil
}

// bareLexemes returns the tokens of an expression, without the quotes of names and the parentheses at its ends.
func bareLexemes(expression string) []string {
	lexemes := sqltext.Lexemes(expression)
	for i, lexeme := range lexemes {
		lexemes[i] = unquoted(lexeme)
	}
	for len(lexemes) > 2 && lexemes[0] == "(" && lexemes[len(lexemes)-1] == ")" {
		lexemes = lexemes[1 : len(lexemes)-1]
	}
	return lexemes
}

// unquoted returns a lexeme that is a name without its quotes and escapes, and any other as it is.
func unquoted(lexeme string) string {
	for token := range typemap.Tokens(lexeme) {
		if token.Quote == '`' {
			return token.Text
		}
	}
	return lexeme
}
