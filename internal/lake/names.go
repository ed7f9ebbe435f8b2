package lake

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
)

const (
	recordsDir   = "_charrow/"
	manifestName = "manifest.json"
	planName     = "plan.json"
	successName  = "_SUCCESS"
)

func newID() string { return strings.ToLower(rand.Text()[:8]) }

// position is a step of a slice of a generation.
type position struct{ generation, slice, step int }

func generationDir(number int) string { return fmt.Sprintf("%s%06d/", recordsDir, number) }

func (p position) stepName() string {
	return fmt.Sprintf("%s%06d-%d-%03d.json", recordsDir, p.generation, p.slice, p.step)
}

// dir holds the plan and the units of the process that took the slice at p.
func (p position) dir() string {
	return fmt.Sprintf("%s%d-%03d/", generationDir(p.generation), p.slice, p.step)
}

var (
	generationPattern = regexp.MustCompile(`^(\d{1,9})/(?:(\d{1,9})-(\d{1,9})/)?`)
	stepPattern       = regexp.MustCompile(`^(\d{1,9})-(\d{1,9})-(\d{1,9})\.json$`)
	filePattern       = regexp.MustCompile(`^part-(\w{8})-(\d{1,9})-(?:(\d{1,9})-(\d{1,9})|empty)-`)
	unsafeInNames     = regexp.MustCompile(`[^A-Za-z0-9_-]`)
)

// positionOf reads the groups of a pattern. Those that are absent give 0.
func positionOf(groups []string) position {
	var numbers [3]int
	for i, digits := range groups {
		numbers[i], _ = strconv.Atoi(digits)
	}
	return position{numbers[0], numbers[1], numbers[2]}
}

// recordPosition tells which generation a name below recordsDir belongs to, and which step if any.
func recordPosition(name string) (p position, isStep, ok bool) {
	if match := stepPattern.FindStringSubmatch(name); match != nil {
		return positionOf(match[1:]), true, true
	}
	if match := generationPattern.FindStringSubmatch(name); match != nil {
		return positionOf(match[1:]), false, true
	}
	return p, false, false
}

func runInNames(run string) string {
	return fmt.Sprintf("%.40s", unsafeInNames.ReplaceAllString(run, "_"))
}

// fileName is unique in its dataset, whatever its directory.
func (e *export) fileName(unit int, number int64) string {
	run := e.generation.Run
	if e.generation.Sync { // many runs share the generation
		run = cmp.Or(e.RunID, e.writer)
	}
	return fmt.Sprintf("part-%s-%d-%d-%d-%05d-%05d-%s.parquet",
		e.generation.Dataset, e.at.generation, e.at.slice, e.at.step, unit, number, runInNames(run))
}

// emptyName is the file of a generation without rows, which gives readers its schema.
func (g *generation) emptyName() string {
	if g.Version == 1 {
		return g.prefixV1() + "empty.parquet"
	}
	return fmt.Sprintf("part-%s-%d-empty-%s.parquet", g.Dataset, g.number, runInNames(g.Run))
}

// writerOf tells who wrote a data file, if it is one of this dataset's.
func (h *history) writerOf(name string) (position, bool) {
	match := filePattern.FindStringSubmatch(path.Base(name))
	for _, g := range h.generations {
		if g.Version == 1 && g.ownsV1(name) {
			return position{generation: g.number}, true
		}
		if g.PrefixV1 != "" && g.ownsV1(name) {
			return position{}, true
		}
		if match != nil && match[1] == g.Dataset {
			return positionOf(match[2:]), true
		}
	}
	return position{}, false
}

// rootOf returns the directory of the dataset that a name is a record of.
func rootOf(name string) (root string, ok bool) {
	at := strings.Index("/"+name, "/"+recordsDir)
	return name[:max(at, 0)], at >= 0
}

// baseNames returns the sizes of files by their names alone, as some file systems change the case of directories.
func baseNames(files []FileRecord) map[string]int64 {
	sizes := make(map[string]int64, len(files))
	for _, file := range files {
		sizes[path.Base(file.Name)] = file.Size
	}
	return sizes
}
