package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/typemap"
)

const (
	nullValue = "__HIVE_DEFAULT_PARTITION__"
	// maxNameSize is what common file systems allow.
	maxNameSize = 255
)

// escape percent-encodes what Hive does, on Windows too, and whatever is not printable text.
func escape(s string, escapeFirst bool) string {
	var out []byte
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if i == 0 && escapeFirst || r == utf8.RuneError || !unicode.IsPrint(r) || strings.ContainsRune("\"#%'*/:=?\\{}[]^<>| +", r) || r == '.' && i == len(s)-1 {
			for _, c := range []byte(s[i : i+size]) {
				out = fmt.Appendf(out, "%%%02X", c)
			}
		} else {
			out = append(out, s[i:i+size]...)
		}
		i += size
	}
	return string(out)
}

// directory returns the part of a path for one value. Unlike Hive, it keeps the empty string apart from NULL.
func directory(name string, value *string) (string, error) {
	text := nullValue
	if value != nil {
		text = escape(*value, *value == nullValue || strings.EqualFold(*value, "null")) // DuckDB reads "NULL" as one
	}
	dir := escape(name, !isVisible(name)) + "=" + text
	if len(dir) > maxNameSize {
		return "", fmt.Errorf("column %q: the value %.60q is too long for a directory's name; partition by a prefix or a hash of it", name, *cmp.Or(value, &text))
	}
	return dir + "/", nil
}

// partitionOf returns the names and values in the path of a file.
func partitionOf(file string) (names []string, values []*string) {
	for dir := range strings.SplitSeq(path.Dir(file), "/") {
		name, text, ok := strings.Cut(dir, "=")
		if !ok {
			continue
		}
		var value *string
		if text != nullValue {
			value = new(unescape(text))
		}
		names, values = append(names, unescape(name)), append(values, value)
	}
	return names, values
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// layout says which columns go into a file's path, and which into the file.
type layout struct {
	keys, stored []int
	keySchema    *arrow.Schema
	fileSchema   *arrow.Schema
}

func newLayout(schema *arrow.Schema, partitionBy []string) (*layout, error) {
	l := &layout{}
	var keys, stored []arrow.Field
	for _, name := range partitionBy {
		at := schema.FieldIndices(name)
		if len(at) != 1 || slices.Contains(l.keys, at[0]) {
			return nil, fmt.Errorf("--partition-by needs exactly one column named %q", name)
		}
		field := column.Exportable(schema.Field(at[0]), false)
		if t, err := typemap.Infer(field); err != nil || !t.NotNull().Underlying().Kind.IsScalar() && t.NotNull().Underlying().Kind != typemap.LowCardinality || field.Type.ID() == arrow.NULL {
			return nil, fmt.Errorf("column %q: a %s cannot name a partition", name, field.Type)
		}
		if timestamp, ok := field.Type.(*arrow.TimestampType); ok { // a local time may come twice
			field.Type, field.Metadata = &arrow.TimestampType{Unit: timestamp.Unit}, arrow.Metadata{}
		}
		l.keys, keys = append(l.keys, at[0]), append(keys, field)
	}
	for i, field := range schema.Fields() {
		if !slices.Contains(l.keys, i) {
			l.stored, stored = append(l.stored, i), append(stored, column.Exportable(field, true))
		}
	}
	if stored == nil {
		return nil, errors.New("--partition-by leaves no column for the files")
	}
	metadata := schema.Metadata()
	l.keySchema, l.fileSchema = arrow.NewSchema(keys, nil), arrow.NewSchema(stored, &metadata)
	return l, nil
}

// directories returns the path for each row of a Struct of the key columns.
func (l *layout) directories(a *column.Arena, keys *column.Column) ([]string, error) {
	var owner column.Owner
	defer owner.Release()
	batch, err := owner.ExportBatch(l.keySchema, keys)
	if err != nil {
		return nil, err
	}
	defer batch.Release()
	texts, err := arrowconv.Text(batch)
	dirs := make([]string, keys.Len)
	for i := 0; i < len(texts) && err == nil; i++ {
		field, c := l.keySchema.Field(i), a.Flatten(keys.Children[i])
		for row := 0; row < keys.Len && err == nil; row++ {
			var value *string
			switch {
			case c.IsNull(row):
			case c.Shape == column.Bytes:
				value = new(string(c.Value(row)))
			case field.Type.ID() == arrow.FIXED_SIZE_BINARY:
				value = new(string(bytes.TrimRight(c.Value(row), "\x00")))
			default:
				value = new(strings.Trim(texts[i][row], `"`))
			}
			var dir string
			dir, err = directory(field.Name, value)
			dirs[row] += dir
		}
	}
	return dirs, err
}
