package export

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// settingsForTypes let a table have the types that it had where it came from.
// Each is sent only where it may be needed, as older servers lack some.
var settingsForTypes = []struct{ pattern, name, value string }{
	{`LowCardinality\(`, "allow_suspicious_low_cardinality_types", "1"},
	{`FixedString\(`, "allow_suspicious_fixed_string_types", "1"},
	{`Variant\(`, "allow_suspicious_variant_types", "1"},
	{`Nullable\((Tuple|Point)`, "enable_nullable_tuple_type", "1"},
	{`Nested\(`, "flatten_nested", "0"},
}

// Create makes a table for the batches of src. The engine and the sorting key are SQL, and may be empty.
func Create(ctx context.Context, c *client.Client, table string, src array.RecordReader, engine, orderBy string, options ...client.Option) error {
	name, err := sqltext.ParseTable(table)
	if err != nil {
		return err
	}
	var columns []typemap.Column
	for _, field := range src.Schema().Fields() {
		t, err := typemap.Infer(field)
		if err != nil {
			return fmt.Errorf("column %q: %w", field.Name, err)
		}
		columns = append(columns, typemap.Column{Name: field.Name, Type: t})
	}

	list := sqltext.Columns(columns)
	engine = sqltext.Statement(cmp.Or(engine, "MergeTree"))
	sql := fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = %s", name, list, engine)
	if orderBy != "" {
		sql += " ORDER BY " + sqltext.Expression(orderBy)
	} else if regexp.MustCompile(`^\s*\w*MergeTree\b`).MatchString(engine) && !regexp.MustCompile(`(?i)ORDER\s+BY|PRIMARY\s+KEY`).MatchString(engine) {
		sql += " ORDER BY ()"
	}
	var allowances []client.Option
	for _, s := range settingsForTypes {
		if regexp.MustCompile(s.pattern).MatchString(list) {
			allowances = append(allowances, client.WithSetting(s.name, s.value))
		}
	}
	return c.Exec(ctx, sql, append(allowances, options...)...)
}
