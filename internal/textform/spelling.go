package textform

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
)

// This file reads dates as paths and people spell them. It rewrites each in ISO 8601 for ParseMoment:
//
//	20240305T1200              2024-03-05T12:00:00
//	Tue, 5 Mar 2024 9:30 pm    2024-3-5T21:30:00
//	13/03/2024                 2024-03-13
//	05/03/2024                 refused: it is in March or in May

var errAmbiguous = errors.New("has two readings; spell it as YYYY-MM-DD for")

const (
	weekday   = `(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?`
	clockTime = `(?P<h>\d\d?)(?::(?P<min>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<f>\d+))?)?)? ?(?P<half>[ap]m)?`
	bareTime  = `(?P<h>\d\d)(?:(?P<min>\d\d)(?:(?P<s>\d\d)(?:[.,](?P<f>\d+))?)?)?`
	zoneText  = ` ?(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?`
	anyTime   = `(?:(?:,? +|[t_])(?:` + clockTime + `|` + bareTime + `)` + zoneText + `)?`
)

// spellings are compiled at their first use, so that programs start quickly.
var spellings = sync.OnceValue(func() (all []*regexp.Regexp) {
	for _, date := range []string{
		`(?P<y>(?:19|2[0-2])\d\d)(?P<m>\d\d)(?P<d>\d\d)(?:` + bareTime + zoneText + `|` + anyTime + `)`,
		`(?P<y>\d{4})[-/._](?P<m>\d\d?)[-/._](?P<d>\d\d?)` + anyTime,
		`(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<y>\d{4})` + anyTime,
		weekday + `(?P<d>\d\d?)[- ](?P<name>[a-z]{3,9})\.?,?[- ](?P<y>\d{4})` + anyTime,
		weekday + `(?P<name>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})` + anyTime,
	} {
		all = append(all, regexp.MustCompile(`^`+date+`$`))
	}
	return all
})

const longestSpelling = 100

// parseSpelled is ParseMoment for any spelling that has one reading.
func parseSpelled(text []byte) (Moment, error) {
	if m, ok := ParseMoment(text); ok {
		return m, nil
	}
	if len(text) > longestSpelling {
		return Moment{}, number.ErrSyntax
	}
	parts := splitSpelling(strings.ToLower(strings.TrimSpace(string(text))))
	month, day, err := monthAndDay(parts)
	if err != nil {
		return Moment{}, err
	}
	m, ok := ParseMoment([]byte(parts["y"] + "-" + month + "-" + day + isoTime(parts)))
	if !ok {
		return Moment{}, number.ErrSyntax
	}
	return m, nil
}

// splitSpelling returns the named parts of the first spelling that matches, or none.
func splitSpelling(text string) map[string]string {
	parts := make(map[string]string, 8)
	for _, spelling := range spellings() {
		match := spelling.FindStringSubmatch(text)
		for i, part := range match {
			if part != "" {
				parts[spelling.SubexpNames()[i]] = part
			}
		}
		if match != nil {
			break
		}
	}
	return parts
}

func monthAndDay(parts map[string]string) (month, day string, err error) {
	if name := parts["name"]; name != "" {
		for m := time.January; m <= time.December; m++ {
			if strings.HasPrefix(strings.ToLower(m.String()), name) {
				return strconv.Itoa(int(m)), parts["d"], nil
			}
		}
		return "", "", number.ErrSyntax
	}
	if parts["first"] == "" {
		return parts["m"], parts["d"], nil
	}
	first, _ := strconv.Atoi(parts["first"])
	second, _ := strconv.Atoi(parts["second"])
	if first != second && max(first, second) <= 12 {
		return "", "", errAmbiguous
	}
	return strconv.Itoa(min(first, second)), strconv.Itoa(max(first, second)), nil
}

func isoTime(parts map[string]string) string {
	if parts["h"] == "" {
		return ""
	}
	hour, _ := strconv.Atoi(parts["h"])
	if half := parts["half"]; half != "" {
		if hour < 1 || hour > 12 {
			return "T" // which is no time
		}
		hour %= 12
		if half == "pm" {
			hour += 12
		}
	}
	text := fmt.Sprintf("T%02d:%s:%s", hour, cmp.Or(parts["min"], "00"), cmp.Or(parts["s"], "00"))
	if parts["f"] != "" {
		text += "." + parts["f"]
	}
	if parts["utc"] != "" && parts["offset"] == "" {
		return text + "Z"
	}
	return text + parts["offset"]
}

// parseEpoch reads seconds since 1970, from 1973 on: nine or ten digits, and any fraction.
func parseEpoch(text []byte) (m Moment, ok bool) {
	whole, fraction, hasFraction := bytes.Cut(text, []byte("."))
	if len(whole) < 9 || len(whole) > 10 || len(bytes.Trim(fraction, "0123456789")) > 0 {
		return m, false
	}
	seconds, err := strconv.ParseUint(kernel.String(whole), 10, 32)
	m = Moment{Wall: int64(seconds), HasTime: true, hasOffset: true}
	if hasFraction {
		m.Fraction = text[len(whole):]
	}
	return m, err == nil
}

// parseSpelledOrEpoch refuses ten digits that are both, such as 2024030512.
func parseSpelledOrEpoch(text []byte) (Moment, error) {
	epoch, isEpoch := parseEpoch(text)
	if isEpoch && text[0] == '1' && text[1] != '9' { // no year starts so
		return epoch, nil
	}
	m, err := parseSpelled(text)
	switch {
	case !isEpoch:
		return m, err
	case err == nil:
		return m, errAmbiguous
	}
	return epoch, nil
}
