package column

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/typemap"
)

// Exportable returns field with the nearest types that Export makes, and with dictionaries only if they are wanted.
func Exportable(field arrow.Field, dictionaries bool) arrow.Field {
	if _, known := typemap.ExtensionKind(field.Type); known {
		return field
	}
	var fields []arrow.Field
	if nested, ok := Storage(field.Type).(arrow.NestedType); ok {
		for _, child := range nested.Fields() {
			fields = append(fields, Exportable(child, dictionaries))
		}
	}
	switch dt := Storage(field.Type).(type) {
	case *arrow.DictionaryType:
		field.Type = Exportable(arrow.Field{Type: dt.ValueType}, false).Type
		if id := Storage(field.Type).ID(); dictionaries && !arrow.IsNested(id) && id != arrow.NULL {
			field.Type = &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: field.Type}
		}
	case *arrow.RunEndEncodedType:
		field.Type, field.Nullable = fields[1].Type, true
	case *arrow.StructType:
		field.Type = arrow.StructOf(fields...)
	case arrow.UnionType:
		field.Type = arrow.DenseUnionOf(fields, dt.TypeCodes())
	case *arrow.MapType:
		entry := fields[0].Type.(*arrow.StructType)
		field.Type = arrow.MapOfFields(arrow.Field{Type: entry.Field(0).Type}, entry.Field(1))
	case *arrow.FixedSizeListType:
		field.Type = arrow.FixedSizeListOfField(dt.Len(), fields[0])
	case *arrow.ListType:
		field.Type = arrow.ListOfField(fields[0])
	case arrow.ListLikeType:
		field.Type = arrow.LargeListOfField(fields[0])
	}
	return field
}
