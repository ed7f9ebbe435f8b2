package load

import (
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/pandas"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// commonColumns returns columns that hold the values of every file, in the order in which they first come.
func (l *loader) commonColumns() ([]typemap.Column, error) {
	if l.Origin.declared != nil {
		return slices.Clone(l.Origin.declared), nil
	}
	var common []typemap.Column
	for i, s := range l.shapes() {
		var columns []typemap.Column
		for _, field := range s.schema.Fields() {
			t, err := typemap.Infer(field)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.first.Name, wire.InColumn(field.Name, err))
			}
			// An index of integers only numbers the rows. Any other, such as the times of a series, is data.
			if !pandas.IsUnnamedIndex(field.Name) || !t.NotNull().Kind.IsInteger() {
				columns = append(columns, typemap.Column{Name: field.Name, Type: t})
			}
		}
		if i == 0 {
			common = columns
			continue
		}
		var err error
		common, err = convert.MergeColumns(common, columns)
		if err != nil {
			return nil, fmt.Errorf("%s differs from the files before it: %w; give the column a type with --structure, "+
				"or create the table yourself", s.first.Name, err)
		}
	}
	return common, nil
}
