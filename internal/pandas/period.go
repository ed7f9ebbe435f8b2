package pandas

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/typemap"
)

// CheckPeriod refuses to cast a column of periods to dates or times that count another unit.
// pandas stores the month 2024-01 as 648, the months since 1970, which a Date would take for a day of 1971.
// The target is without Nullable and LowCardinality.
func CheckPeriod(field arrow.Field, target *typemap.Type) error {
	if name, _ := field.Metadata.GetValue("ARROW:extension:name"); name != "pandas.period" {
		return nil
	}
	text, _ := field.Metadata.GetValue("ARROW:extension:metadata")
	var period struct{ Freq string }
	_ = json.Unmarshal([]byte(text), &period) // a frequency that is unknown is refused too
	kind := target.Kind
	if kind.IsDate() && period.Freq != "D" || kind.IsDateTime() && !strings.EqualFold(period.Freq, "s") {
		return fmt.Errorf("it counts pandas' periods of the frequency %.20q, which is not the unit of %s; "+
			"write it with .dt.to_timestamp(), or store it as an integer", period.Freq, target)
	}
	return nil
}
