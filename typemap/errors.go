package typemap

import (
	"fmt"
	"strings"
)

// Error is a failure with its position. Fields that are not known are zero.
type Error struct {
	Block  int    // counted from 1
	Row    int64  // counted from 1, over the whole stream
	Column string // the column's name
	Offset int64  // bytes of the input before the fault, after any decompression
	Err    error
}

func (e *Error) Error() string {
	var where []string
	if e.Block > 0 {
		where = append(where, fmt.Sprintf("block %d", e.Block))
	}
	if e.Column != "" {
		where = append(where, fmt.Sprintf("column %.100q", e.Column))
	}
	if e.Row > 0 {
		where = append(where, fmt.Sprintf("row %d", e.Row))
	}
	if e.Offset > 0 {
		where = append(where, fmt.Sprintf("byte %d", e.Offset))
	}
	if where == nil {
		return e.Err.Error()
	}
	return strings.Join(where, ", ") + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// UnknownColumnError is a name that a table, a structure or an input lacks.
type UnknownColumnError struct {
	Name    string
	Where   string // such as "the table"
	Similar string // a name there that differs only in letter case, if there is one
}

func (e *UnknownColumnError) Error() string {
	if e.Similar == "" {
		return e.Where + " has no such column"
	}
	return fmt.Sprintf("%s has no such column; names are case-sensitive, and it has %q", e.Where, e.Similar)
}

// ValueError is a value that a type cannot hold. An [Error] around it says where it is.
type ValueError struct {
	Value  string // as text; a string is in quotes, and a long one is cut
	Type   string // a ClickHouse type or an Arrow type
	Reason string // what stands between them in the message, such as "does not fit" or "is too precise for"
	Advice error  // the way out, which may wrap a [Hint]; nil if there is none
}

func (e *ValueError) Error() string {
	message := fmt.Sprintf("%s %s %.200s", e.Value, e.Reason, e.Type)
	if e.Advice == nil {
		return message
	}
	return message + "; " + e.Advice.Error()
}

// Unwrap returns the advice.
func (e *ValueError) Unwrap() error { return e.Advice }

// Hint names an option that gets past the error that wraps it. A program with
// options of its own, such as a command, can find it and put it in its own words.
type Hint struct {
	Option   string // such as "WithOverrides"
	Argument string // such as "payload=bytes"; it may be empty
}

// Error returns the hint as it stands in the message.
func (h Hint) Error() string {
	if h.Argument == "" {
		return h.Option
	}
	return fmt.Sprintf("%s(%.120q)", h.Option, h.Argument)
}
