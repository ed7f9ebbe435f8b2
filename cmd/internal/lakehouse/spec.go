package lakehouse

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/job"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/wire"
)

// term is one item of --partition-by.
type term struct {
	column    string
	transform iceberg.Transform
}

func (t term) String() string {
	name, width, hasWidth := strings.Cut(strings.TrimSuffix(t.transform.String(), "]"), "[")
	switch {
	case hasWidth:
		return fmt.Sprintf("%s(%s, %s)", name, width, t.column)
	case name == "identity":
		return t.column
	}
	return fmt.Sprintf("%s(%s)", name, t.column)
}

var callPattern = regexp.MustCompile(`(?s)^(\w+)\s*\((?:\s*(\d+)\s*,)?(.*?)(?:,\s*(\d+)\s*)?\)$`)

// parseTerm takes a column, or a transform as Spark or Trino spells it: days(ts), bucket(16, id), bucket(id, 16).
func parseTerm(text string) (term, error) {
	call := callPattern.FindStringSubmatch(text)
	if call == nil {
		return term{text, iceberg.IdentityTransform{}}, nil
	}
	name, column := strings.TrimSuffix(strings.ToLower(call[1]), "s"), strings.TrimSpace(call[3])
	if parts := sqltext.NameParts(column); len(parts) == 1 {
		column = parts[0]
	} else if unquoted, err := strconv.Unquote(column); err == nil {
		column = unquoted
	}
	if width := call[2] + call[4]; width != "" {
		name += "[" + width + "]"
	}
	transform, err := iceberg.ParseTransform(name)
	if err != nil || !isComputable(transform) || name == "void" || call[2] != "" && call[4] != "" || column == "" {
		return term{}, job.Misusef("--partition-by takes columns, year(c), month(c), day(c), hour(c), bucket(N, c), "+
			"truncate(N, c), and for a server 'EXPRESSION AS name'; %q is none of those", text)
	}
	return term{column, transform}, nil
}

func isComputable(transform iceberg.Transform) bool {
	_, isUnknown := transform.(iceberg.UnknownTransform)
	return !isUnknown
}

// takeTerms parses --partition-by, and has the server add the columns of its expressions.
func takeTerms(j *job.Job) (terms []term, _ error) {
	for _, item := range j.Dataset.PartitionBy {
		if computed, ok := export.ParseComputed(item); ok && j.ReadsServer() {
			j.AddComputed(computed)
			terms = append(terms, term{computed.Name, iceberg.IdentityTransform{}})
			continue
		}
		t, err := parseTerm(item)
		if err != nil {
			return nil, err
		}
		terms = append(terms, t)
	}
	return terms, nil
}

// newSpec returns the partition spec of a new table.
func newSpec(schema *iceberg.Schema, terms []term) (iceberg.PartitionSpec, error) {
	var options []iceberg.PartitionOption
	var names []string
	named, taken := map[string]term{}, map[string]bool{}
	for _, column := range schema.Fields() {
		names, taken[column.Name] = append(names, column.Name), true
	}
	for _, t := range terms {
		at := slices.Index(names, t.column)
		if at < 0 {
			return iceberg.PartitionSpec{}, wire.NoSuchColumn(t.column, "the source", names)
		}
		column := schema.Field(at)
		if !t.transform.CanTransform(column.Type) {
			return iceberg.PartitionSpec{}, fmt.Errorf("%s cannot partition a table, as Iceberg has that column as %s",
				t, kindOf(column.Type))
		}
		if kind := avroName(t.transform.ResultType(column.Type)); kind != "" {
			if other, isNamed := named[kind]; isNamed {
				return iceberg.PartitionSpec{}, fmt.Errorf("%s and %s are both %s in Iceberg, and manifests with two "+
					"of those cannot be written; use bucket(N, %s)", other, t, kind, t.column)
			}
			named[kind] = t
		}
		name := partitionName(t, taken)
		taken[name] = true
		options = append(options, iceberg.AddPartitionFieldBySourceID(column.ID, name, t.transform, schema, nil))
	}
	return iceberg.NewPartitionSpecOpts(options...)
}

var notInAvroName = regexp.MustCompile(`^\d|\W`)

// partitionName names a partition field as Java's library does, but only in the letters that Avro takes.
func partitionName(t term, taken map[string]bool) string {
	name := notInAvroName.ReplaceAllString(t.column, "_")
	if kind, _, _ := strings.Cut(t.transform.String(), "["); kind != "identity" {
		name += "_" + strings.TrimSuffix(kind, "ate")
	}
	for name != t.column && taken[name] {
		name += "_"
	}
	return name
}

// avroName tells apart the types that iceberg-go gives a name in a manifest. It can define each name only once.
func avroName(t iceberg.Type) string {
	switch t.(type) {
	case iceberg.DecimalType:
		return "a decimal"
	case iceberg.FixedType:
		return t.String()
	}
	return ""
}

// checkSpec refuses terms that are not those of a table. No terms stand for the table's.
func checkSpec(schema *iceberg.Schema, spec iceberg.PartitionSpec, terms []term) error {
	var has []term
	for _, field := range spec.Fields() {
		if _, isVoid := field.Transform.(iceberg.VoidTransform); !isVoid {
			name, _ := schema.FindColumnName(field.SourceID())
			has = append(has, term{name, field.Transform})
		}
	}
	if terms == nil || fmt.Sprint(has) == fmt.Sprint(terms) {
		return nil
	}
	return fmt.Errorf("the Iceberg table is partitioned by %v, not %v; leave --partition-by out to keep that, "+
		"or write to another table", has, terms)
}

// checkPartitionNames refuses a column with the name of another's partition field. Java's library could not open such
// a table.
func checkPartitionNames(meta table.Metadata, columns []iceberg.NestedField) error {
	for _, spec := range meta.PartitionSpecs() {
		for _, field := range spec.Fields() {
			isAnother := func(c iceberg.NestedField) bool { return c.Name == field.Name && c.ID != field.SourceID() }
			if slices.ContainsFunc(columns, isAnother) {
				return fmt.Errorf("the Iceberg table has a partition field %q, so no other column can have that name; "+
					"rename the column, or leave it out with --exclude", field.Name)
			}
		}
	}
	return nil
}
