package typemap

import (
	"fmt"
	"slices"
	"strings"
)

// ParseStructure reads a list of columns, such as "id UInt64, name String", or
// the output of SHOW CREATE TABLE, whole or just its column list.
//
// DEFAULT, CODEC, TTL and COMMENT clauses, indexes, projections and constraints
// are passed over. MATERIALIZED, ALIAS and EPHEMERAL columns are left out, as
// SELECT * leaves them out.
func ParseStructure(s string) ([]Column, error) {
	p := newParser(s)
	columns := p.parseStructure()
	if p.err != nil && strings.Contains(s, `\n`) && !strings.Contains(strings.TrimSpace(s), "\n") {
		// TabSeparated, the default over HTTP, prints SHOW CREATE TABLE as one escaped line.
		p = newParser(strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\'`, `'`, `\\`, `\`).Replace(s))
		columns = p.parseStructure()
	}
	if p.err != nil {
		return nil, fmt.Errorf("structure, %w", p.err)
	}
	return columns, nil
}

func (p *parser) parseStructure() []Column {
	statement := (p.tok.is("CREATE") || p.tok.is("ATTACH")) && !isTypeName(p.peek())
	for statement && p.tok.kind != endToken && !p.tok.is("(") {
		p.next()
	}
	enclosed := p.accept("(")

	var columns []Column
	for p.tok.kind != endToken && !p.tok.is(")") {
		if column, stored := p.parseColumn(); stored {
			columns = append(columns, column)
		}
		if !p.accept(",") {
			break
		}
	}
	if enclosed {
		p.expect(")") // what follows is the table's engine
	} else {
		p.accept(";")
		if p.tok.kind != endToken {
			p.failf("expected a comma")
		}
	}
	if len(columns) == 0 {
		p.failf("expected columns, such as 'id UInt64, name String'")
	}
	return columns
}

func isTypeName(t token) bool {
	_, known := lookupFamily(t.text)
	return known && t.kind == wordToken
}

var (
	computedClauses = []string{"MATERIALIZED", "ALIAS", "EPHEMERAL"}
	columnClauses   = []string{"DEFAULT", "CODEC", "TTL", "COMMENT", "STATISTICS", "SETTINGS", "PRIMARY", "COLLATE"}
)

func (p *parser) parseColumn() (column Column, stored bool) {
	if p.atTableClause() {
		p.expression()
		return column, false
	}
	column = Column{p.path(), p.parseType()}
	if p.accept("NOT") {
		p.expect("NULL")
	} else if p.accept("NULL") && p.err == nil {
		column.Type = column.Type.OrNull()
	}
	computed := slices.ContainsFunc(computedClauses, p.tok.is)
	if computed || slices.ContainsFunc(columnClauses, p.tok.is) {
		p.expression()
	}
	return column, !computed
}

// atTableClause tells INDEX i ... from a column named index. An index may be
// named like a type, so the word after the name decides.
func (p *parser) atTableClause() bool {
	if !slices.ContainsFunc([]string{"INDEX", "PROJECTION", "CONSTRAINT", "PRIMARY"}, p.tok.is) {
		return false
	}
	ahead := *p
	ahead.next()
	ahead.parseType()
	ends := ahead.tok.kind == endToken || ahead.tok.is(",") || ahead.tok.is(")") || ahead.tok.is(";")
	clauses := slices.Concat(computedClauses, columnClauses, []string{"NOT", "NULL"})
	return ahead.err != nil || !ends && !slices.ContainsFunc(clauses, ahead.tok.is)
}
