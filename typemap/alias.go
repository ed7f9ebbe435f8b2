package typemap

import "strings"

// family is what a type's name says before its arguments are read.
type family struct {
	kind      Kind
	precision int // set by Decimal32 to Decimal256, which take only a scale
}

// ClickHouse matches its own names exactly, and a few of them and all aliases in any letter case.
var exactNames, foldedNames = func() (exact, folded map[string]family) {
	exact = map[string]family{"GEOMETRY": {kind: Geometry}}
	for k := range kinds {
		exact[kinds[k].name] = family{kind: Kind(k)}
	}
	folded = map[string]family{
		"DECIMAL32": {Decimal, 9}, "DECIMAL64": {Decimal, 18}, "DECIMAL128": {Decimal, 38}, "DECIMAL256": {Decimal, 76},
	}
	for kind, names := range map[Kind]string{
		Bool:        "BOOL,BOOLEAN",
		Date:        "DATE",
		Date32:      "DATE32",
		DateTime:    "DATETIME,DATETIME32,TIMESTAMP",
		DateTime64:  "DATETIME64",
		Time:        "TIME",
		Time64:      "TIME64",
		Decimal:     "DECIMAL,DEC,FIXED,NUMERIC",
		Enum8:       "ENUM",
		JSON:        "JSON",
		FixedString: "BINARY",
		Float32:     "FLOAT,REAL,SINGLE",
		Float64:     "DOUBLE,DOUBLE PRECISION",
		IPv4:        "INET4",
		IPv6:        "INET6",
		Int8:        "BYTE,INT1,TINYINT",
		Int16:       "SMALLINT",
		Int32:       "INT,INTEGER,MEDIUMINT",
		Int64:       "BIGINT,SIGNED",
		UInt16:      "YEAR",
		UInt64:      "BIT,SET,UNSIGNED",
		String: "BINARY LARGE OBJECT,BINARY VARYING,BLOB,BYTEA,CHAR,CHAR LARGE OBJECT,CHAR VARYING," +
			"CHARACTER,CHARACTER LARGE OBJECT,CHARACTER VARYING,CLOB,LONGBLOB,LONGTEXT,MEDIUMBLOB,MEDIUMTEXT," +
			"NATIONAL CHAR,NATIONAL CHAR VARYING,NATIONAL CHARACTER,NATIONAL CHARACTER LARGE OBJECT," +
			"NATIONAL CHARACTER VARYING,NCHAR,NCHAR LARGE OBJECT,NCHAR VARYING,NVARCHAR," +
			"TEXT,TINYBLOB,TINYTEXT,VARBINARY,VARCHAR,VARCHAR2",
	} {
		for name := range strings.SplitSeq(names, ",") {
			folded[name] = family{kind: kind}
		}
	}
	return exact, folded
}()

// aliasWords are the later words of aliases such as DOUBLE PRECISION.
var aliasWords = []string{"PRECISION", "VARYING", "LARGE", "OBJECT", "CHAR", "CHARACTER"}

func lookupFamily(name string) (family, bool) {
	if f, ok := exactNames[name]; ok {
		return f, true
	}
	f, ok := foldedNames[strings.ToUpper(name)]
	return f, ok
}

// spellingHint names the type that name spells in the wrong letter case, if there is one.
func spellingHint(name string) string {
	for _, k := range kinds {
		if strings.EqualFold(k.name, name) {
			return "; ClickHouse spells it " + k.name
		}
	}
	return ""
}
