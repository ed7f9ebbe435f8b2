package export

import (
	"iter"
	"slices"
	"strings"
)

// node is a line of EXPLAIN QUERY TREE, with the lines that are indented under it.
// In that tree the server has resolved names, aliases and functions written in SQL, but not views:
//
//	QUERY id: 0
//	  PROJECTION COLUMNS
//	    id UInt64
//	  PROJECTION
//	    LIST id: 1, nodes: 1
//	      COLUMN id: 2, column_name: id, result_type: UInt64, source_id: 3
//	  JOIN TREE
//	    TABLE id: 3, alias: __table1, table_name: default.e
//	  LIMIT
//	    CONSTANT id: 4, constant_value: UInt64_5, constant_value_type: UInt64
type node struct {
	line     string
	children []*node
}

func parseTree(lines []string) *node {
	path := []*node{{}} // from above the root to the last line
	for _, line := range lines {
		n := &node{line: strings.TrimLeft(line, " ")}
		depth := min((len(line)-len(n.line))/2, len(path)-1)
		path[depth].children = append(path[depth].children, n)
		path = append(path[:depth+1], n)
	}
	return path[0].at(0)
}

// kind is the line up to its attributes.
func (n *node) kind() string {
	kind, _, _ := strings.Cut(n.line, " id: ")
	return kind
}

// attribute returns the value of an attribute, or "".
func (n *node) attribute(name string) string {
	_, rest, _ := strings.Cut(n.line, ", "+name+": ")
	value, _, _ := strings.Cut(rest, ", ")
	return value
}

// at returns a child, or an empty node.
func (n *node) at(i int) *node {
	if i < 0 || i >= len(n.children) {
		return &node{}
	}
	return n.children[i]
}

// section returns the child of a kind, or an empty node.
func (n *node) section(kind string) *node {
	return n.at(slices.IndexFunc(n.children, func(child *node) bool { return child.kind() == kind }))
}

// all yields n and the nodes under it, but not the lines that only name columns.
func (n *node) all() iter.Seq[*node] {
	return func(yield func(*node) bool) { n.walk(yield) }
}

func (n *node) walk(yield func(*node) bool) bool {
	if n.line == "PROJECTION COLUMNS" {
		return true
	}
	return yield(n) && !slices.ContainsFunc(n.children, func(child *node) bool { return !child.walk(yield) })
}

// origin returns the table and column that column i of a query hands on unchanged, through any subqueries, or "".
func (n *node) origin(i int) (table, column string) {
	value, from := n.section("PROJECTION").at(0).at(i), n.section("JOIN TREE").at(0)
	if value.kind() != "COLUMN" || len(value.children) > 0 {
		return "", ""
	}
	name := value.attribute("column_name")
	if from.kind() == "TABLE" {
		return from.attribute("table_name"), name
	}
	return from.origin(slices.IndexFunc(from.section("PROJECTION COLUMNS").children, func(column *node) bool {
		return strings.HasPrefix(column.line, name+" ")
	}))
}
