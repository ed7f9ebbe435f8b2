package job

import (
	"fmt"
	"strings"

	"github.com/ch-arrow/charrow/typemap"
)

// flagOf words the options that the library's errors name.
var flagOf = map[string]string{
	"WithOverrides":             "--as",
	"WithStructure":             "--structure",
	"WithSplitFloats":           "--split-floats",
	"WithLimits":                "--limit",
	"WithNullAsEmpty":           "--null-as-empty",
	"WithDefaultAsNull":         "--default-as-null",
	"WithRevision":              "--revision",
	"WithFrames":                "--input-compression frames",
	"WithTimeZone":              "--timezone",
	"WithColumns":               "--columns",
	"WithoutColumns":            "--exclude",
	"parquetconv.NewReader":     "that extension, or --input-format",
	"arrowipc.NewReader":        "that extension, or --input-format",
	"a decompressing io.Reader": "that extension, or --input-compression",
	"a library for Iceberg":     "ch2iceberg load",
	"WithRound":                 "--round",
	"WithNullAsDefault":         "--null-as-default",
	"WithStallTimeout":          "--stall-timeout",
	"WithStoreTimeout":          "--store-timeout",
	"WithAnonymous":             "--anonymous",
	"WithOverwrite":             "--overwrite",
	"WithTempDir":               "--temp-dir",
	"Sync":                      "--sync",
	"Memory":                    "--memory",
	"Resume":                    "--resume",
	"RunID":                     "--run-id",
	"WithSetting":               "--setting",
}

// Explain returns the message of err, with flags in the place of the library's options.
func Explain(err error) string {
	message := err.Error()
	for _, hint := range hintsIn(err) {
		flag, known := flagOf[hint.Option]
		if !known {
			continue
		}
		if hint.Argument != "" {
			flag = fmt.Sprintf("%s %.120q", flag, hint.Argument)
		}
		message = strings.ReplaceAll(message, hint.Error(), flag)
	}
	return message
}

func hintsIn(err error) (hints []typemap.Hint) {
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case typemap.Hint:
		return []typemap.Hint{err}
	case interface{ Unwrap() error }:
		return hintsIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			hints = append(hints, hintsIn(inner)...)
		}
	}
	return hints
}
