//go:build integration && install

package test

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ch-arrow/charrow/internal/engine"
)

const module = "github.com/ch-arrow/charrow"

func requireInstalled(t *testing.T, command, version string) {
	t.Helper()
	dir := t.TempDir()
	runIn(t, dir, nil, command, golden("sample.native"), "-o", "out.parquet")
	assert.Equal(t, "100\t1762.50", python(t, "sql", "SELECT count(*), sum(price) FROM '"+dir+"/out.parquet'"))
	assert.Equal(t, "ch2parquet version "+version, runIn(t, dir, nil, command, "--version"))

	command = filepath.Join(filepath.Dir(command), "ch2iceberg")
	runIn(t, dir, nil, command, "sync", golden("sample.native"), "--catalog", ".", "--iceberg-table", "db.sample")
	assert.Equal(t, "1762.50", pythonIn(t, "lakehouse.py", "read", dir, "sample", "scan(t).collect()['price'].sum()"))
	assert.Equal(t, "ch2iceberg version "+version, runIn(t, dir, nil, command, "--version"))
}

func TestInstalling(t *testing.T) {
	t.Parallel()
	// A repository of the working tree, at a version that no module cache has with other content.
	repository, home := t.TempDir(), t.TempDir()
	git := func(args ...string) string {
		return runIn(t, repository, nil,
			append([]string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	git("init", "--quiet")
	git("--work-tree", engine.Root(), "add", "--all")
	git("commit", "--quiet", "--message", "All")
	git("checkout", "--quiet", ".")
	version := "v0.0.1-tree" + git("rev-parse", "--short", "HEAD^{tree}")
	git("tag", version)
	fromGit := []string{
		"GOPRIVATE=" + module, "GOBIN=" + home, "CGO_ENABLED=0", "GOFLAGS=-trimpath",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository +
			".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}

	runIn(t, home, fromGit, "go", "install", module+"/cmd/...@"+version)
	requireInstalled(t, filepath.Join(home, "ch2parquet"), version)

	program := save(t, "main.go", load(t, engine.Root("examples", "aggregate", "main.go")))
	runIn(t, filepath.Dir(program), fromGit, "go", "mod", "init", "fresh")
	runIn(t, filepath.Dir(program), fromGit, "go", "get", module+"/native@"+version, ".")
	assert.Equal(t, "total price: 1762.5",
		runIn(t, filepath.Dir(program), fromGit, "go", "run", ".", golden("sample.native")))

	runIn(t, repository, nil, "scripts/release", "1.2.3", runtime.GOOS+"/"+runtime.GOARCH)
	runIn(t, repository+"/dist", nil, "sha256sum", "--check", "SHA256SUMS")
	name := "ch2parquet_1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	runIn(t, home, nil, "tar", "-xzf", filepath.Join(repository, "dist", name+".tar.gz"))
	requireInstalled(t, filepath.Join(home, name, "ch2parquet"), "1.2.3")
}
