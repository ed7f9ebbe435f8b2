//go:build integration

package test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runIn runs a command with more variables in its environment, and returns what it prints.
func runIn(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := command.Output()
	require.NoError(t, err, "%q: %s", args, stderr.String())
	return strings.TrimSpace(string(out))
}

func TestCompletions(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, ch2parquet(t, "completion", shell), "__complete")
	}
	runIn(t, "", nil, "bash", "-n", save(t, "completion", []byte(ch2parquet(t, "completion", "bash"))))
	assert.Contains(t, ch2parquet(t, "__complete", "--output-format", ""), "ArrowStream")
	assert.Contains(t, ch2parquet(t, "__complete", "load", "--cre"), "--create")
}
