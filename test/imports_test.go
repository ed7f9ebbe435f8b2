package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const modulePrefix = "github.com/ch-arrow/charrow/"

// The floors, from the ground up. A package may import those of its own floor and of the ones below.
const (
	ground = iota
	inside
	public
	onTop
	forCommands
	commands
)

var (
	floors = map[string]int{
		"typemap": ground, "native": public, "rowbinary": public, "parquetconv": public, "arrowipc": public,
		"client": public, "arrowconv": public, "dataset": onTop, "chadbc": onTop,
		"cmd/ch2parquet": commands, "cmd/ch2iceberg": commands,
	}
	testKits = []string{"internal/testkit", "internal/engine", "internal/fakeserver", "internal/store/storetest"}
)

func floorOf(t *testing.T, name string) int {
	t.Helper()
	switch {
	case strings.HasPrefix(name, "cmd/internal/"):
		return forCommands
	case strings.HasPrefix(name, "internal/"):
		return inside
	}
	require.Contains(t, floors, name, "the package has no floor")
	return floors[name]
}

// list returns a template's words for each of the module's packages.
func list(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, modulePrefix+"...").Output()
	require.NoError(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), modulePrefix, "./")) {
		words := strings.Fields(line)
		packages[strings.TrimPrefix(words[0], "./")] = words[1:]
	}
	require.Contains(t, packages, "native")
	return packages
}

func TestImportsRunOneWay(t *testing.T) {
	for name, imports := range list(t, "Imports") {
		if name == "test" || strings.HasPrefix(name, "examples/") || slices.Contains(testKits, name) {
			continue
		}
		for _, imported := range imports {
			if imported, ours := strings.CutPrefix(imported, "./"); ours {
				assert.NotContains(t, testKits, imported, name)
				assert.LessOrEqual(t, floorOf(t, imported), floorOf(t, name), "%s imports %s", name, imported)
			}
		}
	}
}

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	const clouds, tools = "aws-sdk azure-sdk ", "cobra iceberg-go arrow-adbc "
	dependencies := list(t, "Deps")
	for name, unwanted := range map[string]string{
		"native": clouds + tools + "net/http parquet-go/", "rowbinary": clouds + tools + "net/http parquet-go/",
		"parquetconv": clouds + tools, "client": clouds + tools + "parquet-go/", "dataset": tools,
		"cmd/ch2parquet": "iceberg-go arrow-adbc",
	} {
		for word := range strings.FieldsSeq(unwanted) {
			assert.NotContains(t, strings.Join(dependencies[name], " "), word, name)
		}
	}
}
