package export

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// policies checks the conditions that the server adds to this user's reads of a table: row policies and
// additional_table_filters. Any user may see them in the plan of a query, though with their constants worked out:
//
//	and(less(day, _CAST(20820_Date, 'Date'_String)), in(id, __set_7173_1240))
//
// That date may have been today(), and that set a subquery with a LIMIT. Only the policy's text can tell.
func (a *audit) policies(ctx context.Context, t table) error {
	filters, err := a.filtersOf(ctx, t)
	if refused(err) {
		a.doubtf("the server does not explain how it reads %s (%.200v)", t.plainName(), err)
		return nil
	}
	if err != nil {
		return err
	}
	a.filters = append(a.filters, filters...)

	var functions []string
	opaque := false
	lexemes := sqltext.Lexemes(strings.Join(filters, "\n"))
	for i, lexeme := range lexemes {
		set, isSet := strings.CutPrefix(lexeme, "__set_")
		switch {
		case lexeme == "_CAST", isSet && strings.IndexAny(set, "0123456789") == 0: // a list has its type there
			opaque = true
		case i+1 < len(lexemes) && lexemes[i+1] == "(":
			functions = append(functions, lexeme)
		}
	}
	if err := a.functions(ctx, functions); err != nil || !opaque {
		return err
	}
	return a.policyTexts(ctx, t)
}

func (a *audit) filtersOf(ctx context.Context, t table) ([]string, error) {
	sql := "EXPLAIN json = 1, actions = 1 SELECT 1 FROM " + t.String()
	demanded := func(name string) bool { return a.isOn(name) && (a.profile.Given(name) || !a.profile.Allows(name)) }
	if t.Table == a.facts.Table && a.Where != "" && slices.ContainsFunc(demandingIndex, demanded) {
		sql += " WHERE indexHint" + sqltext.Expression(a.Where)
	}
	rows, err := a.ask(ctx, sql)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, row := range rows {
		text.WriteString(row.Values[0])
	}
	var plan any
	if err := json.Unmarshal([]byte(text.String()), &plan); err != nil {
		return nil, fmt.Errorf("the server's plan for %s: %w", t.plainName(), err)
	}
	// The plan of a view also has the view's own conditions, which have been checked by their text.
	filters := filtersIn(plan, t.engine != "View")
	slices.Sort(filters)
	return filters, nil
}

// filtersIn returns the conditions of row policies in a plan, and with all set, those of any other filter.
func filtersIn(plan any, all bool) (filters []string) {
	switch plan := plan.(type) {
	case []any:
		for _, step := range plan {
			filters = append(filters, filtersIn(step, all)...)
		}
	case map[string]any:
		description, _ := plan["Description"].(string)
		for key, value := range plan {
			condition, isText := value.(string)
			isPolicy := strings.HasPrefix(key, "Row level") || strings.Contains(description, "Row-level")
			if isText && strings.HasSuffix(strings.ToLower(key), "filter column") && (all || isPolicy) {
				filters = append(filters, condition)
			}
			filters = append(filters, filtersIn(value, all)...)
		}
	}
	return filters
}

// policyTexts checks every policy on a table, whomever it is for.
func (a *audit) policyTexts(ctx context.Context, t table) error {
	if a.isOn("additional_table_filters") {
		a.doubtf("additional_table_filters has a value that the server computes")
		return nil
	}
	rows, err := a.ask(ctx, "SELECT select_filter FROM system.row_policies WHERE select_filter != '' AND database = "+
		sqltext.String(t.Database)+" AND has(['', "+sqltext.String(t.Name)+"], table)")
	if refused(err) {
		a.doubtf("a row policy on %s has a value that the server computes, "+
			"and the user may not read it in system.row_policies", t.plainName())
		return nil
	}
	if err != nil {
		return err
	}
	for _, row := range rows { // there are none if the policy is on a table behind t, which has its own turn
		if _, err := a.query(ctx, "SELECT 1 FROM "+t.String()+" WHERE "+sqltext.Expression(row.Values[0])); err != nil {
			return err
		}
	}
	return nil
}
