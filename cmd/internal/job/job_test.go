package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/lake"
	"github.com/ch-arrow/charrow/typemap"
)

func TestExplainWordsEveryHintAsItsFlag(t *testing.T) {
	err := fmt.Errorf("column %q: use %w or %w", "WithTimeZone",
		typemap.Hint{Option: "WithOverrides", Argument: "s=bytes"}, typemap.Hint{Option: "WithNullAsEmpty"})
	assert.Equal(t, `column "WithTimeZone": use --as "s=bytes" or --null-as-empty`, Explain(Misuse{err}))
}

func TestTheSummaryHasTheErrorAndEachNoticeOnce(t *testing.T) {
	var stderr strings.Builder
	j := &Job{Stderr: &stderr, Memory: minMemory, Quiet: true, Summary: "-", Dataset: lake.Options{Parallel: 8}}
	failure := errors.New("it failed")
	require.ErrorIs(t, j.Run(t.Context(), func(j *Job, _ context.Context) error {
		j.planMemory()
		j.Notice("again")
		j.Notice("again")
		return failure
	}), failure)
	assert.Contains(t, stderr.String(), `{"success":false,"error":"it failed"`)
	assert.Contains(t, stderr.String(), `"notices":["--parallel is lowered to 1, to fit --memory","again"]`)
}

func TestTheURLsLoginComesBeforeTheEnvironments(t *testing.T) {
	t.Setenv("CLICKHOUSE_USER", "ann")
	t.Setenv("CLICKHOUSE_PASSWORD", "secret")
	for location, want := range map[string][2]string{
		"http://host": {"ann", "secret"}, "http://bob@host": {"", "secret"}, "http://host?password=": {"ann", ""},
	} {
		user, password := loginFromEnvironment(location)
		assert.Equal(t, want, [2]string{user, password}, location)
	}
}
