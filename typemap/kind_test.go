package typemap

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryKindHasItsRow(t *testing.T) {
	for i, row := range kinds {
		k := Kind(i)
		require.Equal(t, k, exactNames[row.name].kind, "row %d", i)
		if !k.IsScalar() {
			continue
		}
		sample := &Type{Kind: k, Precision: 9, Size: 1, Labels: []Label{{"a", 1}}}
		require.NotNil(t, mapper{}.dataType(sample), row.name)
		assert.Equal(t, k != String && k != Nothing, sample.Width() > 0, row.name)
		encoded, err := sample.AppendBinary(nil)
		require.NoError(t, err)
		decoded, _, err := ParseBinary(encoded)
		require.NoError(t, err)
		assert.Equal(t, k, decoded.Kind)
	}
}

func TestFormsInAnyLetterCase(t *testing.T) {
	for typed, canonical := range map[string]string{
		"TEXT-IF-VALID": "text-if-valid", "Decimal( 38 )": "decimal(38)",
		"VARIANT(String,Int8)": "Variant(Int8, String)",
	} {
		parsed, err := ParseOverride("c=" + typed)
		require.NoError(t, err)
		assert.Equal(t, canonical, parsed.Form)

		columns, err := ParseStructure("c Tuple(String, Int128, Dynamic)")
		require.NoError(t, err)
		schema, err := Mapping{Overrides: []Override{{"c", typed}}}.Schema(columns)
		require.NoError(t, err)
		recorded, _ := schema.Field(0).Metadata.GetValue(overridesKey)
		assert.JSONEq(t, `[{"form": "`+canonical+`"}]`, recorded)

		origin, _ := OriginOf(Origin{Type: columns[0].Type, Overrides: []Override{{Form: typed}}}.Record(arrow.Field{}))
		assert.Equal(t, canonical, origin.Overrides[0].Form, "as an older file may have it")
	}
}

func TestUUIDsPrintWithoutArrowsExtensions(t *testing.T) {
	if registered := arrow.GetExtensionType(uuidName); registered != nil {
		require.NoError(t, arrow.UnregisterExtensionType(uuidName))
		defer func() { require.NoError(t, arrow.RegisterExtensionType(registered)) }()
	}
	builder := array.NewFixedSizeBinaryBuilder(memory.DefaultAllocator, &arrow.FixedSizeBinaryType{ByteWidth: 16})
	builder.Append([]byte("0123456789abcdef"))
	builder.AppendNull()
	ids := array.NewExtensionArrayWithStorage(mapper{}.dataType(of(UUID)).(arrow.ExtensionType), builder.NewArray())
	const want = "30313233-3435-3637-3839-616263646566"
	assert.Equal(t, []string{want, "(null)"}, []string{ids.ValueStr(0), ids.ValueStr(1)})
	text, err := ids.MarshalJSON()
	require.NoError(t, err)
	assert.JSONEq(t, `["`+want+`", null]`, string(text))
}
