package textform

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ch-arrow/charrow/internal/number"
)

// zones holds the zones that were loaded, as each takes reading a file.
var zones sync.Map

// LoadZone returns a time zone by its name in ClickHouse or in Arrow. UTC by any name is time.UTC.
func LoadZone(name string) (*time.Location, error) {
	if name == "" || name == "Z" || strings.EqualFold(strings.TrimPrefix(name, "Etc/"), "UTC") {
		return time.UTC, nil
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	for _, layout := range []string{"Fixed/UTC-07:00:00", "-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, name); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset), nil
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("the time zone %.80q is not in this system's zone database", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

// Offset returns how many seconds the clocks of a zone are ahead of UTC at an instant.
func Offset(seconds int64, zone *time.Location) int64 {
	_, offset := time.Unix(seconds, 0).In(zone).Zone()
	return int64(offset)
}

// firstShowing returns the first instant at which the clocks of a zone show wall. Where they skip it, it fails.
func firstShowing(wall int64, zone *time.Location) (seconds int64, ok bool) {
	if zone == time.UTC {
		return wall, true
	}
	for _, near := range [...]int64{wall - number.SecondsPerDay, wall + number.SecondsPerDay} {
		if offset := Offset(near, zone); Offset(wall-offset, zone) == offset {
			return wall - offset, true
		}
	}
	return 0, false
}

// StartOfDay returns the first instant of a day in a zone: midnight, or 01:00 where the clocks skip to that.
// It fails for a day that they skip altogether.
func StartOfDay(day int64, zone *time.Location) (seconds int64, ok bool) {
	midnight := day * number.SecondsPerDay
	if seconds, ok := firstShowing(midnight, zone); ok {
		return seconds, true
	}
	afterGap, _ := time.Unix(midnight-Offset(midnight-number.SecondsPerDay, zone), 0).In(zone).ZoneBounds()
	seconds = afterGap.Unix()
	return seconds, seconds+Offset(seconds, zone) < midnight+number.SecondsPerDay
}
