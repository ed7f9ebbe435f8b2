package chadbc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/apache/arrow-adbc/go/adbc"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/typemap"
)

// failure is an adbc.Error that keeps its cause, so that errors.As finds either, and client.Retryable works.
type failure struct {
	standard adbc.Error
	cause    error
}

func (f *failure) Error() string { return f.standard.Error() }

func (f *failure) Unwrap() []error { return []error{f.standard, f.cause} }

func errorf(status adbc.Status, format string, args ...any) error {
	return adbc.Error{Code: status, Msg: fmt.Sprintf(format, args...)}
}

// Codes of ClickHouse that this package acts on.
const (
	codeNotImplemented = 48
	codeTableExists    = 57
	codeUnknownTable   = 60
)

// meaning is what some of ClickHouse's codes are in ADBC's terms.
type meaning struct {
	status   adbc.Status
	sqlState string
	codes    []int
}

var meanings = []meaning{
	{adbc.StatusNotFound, "42S02", []int{codeUnknownTable, 390}},
	{adbc.StatusNotFound, "42S22", []int{10, 16, 47}}, // a column
	{adbc.StatusNotFound, "3F000", []int{81}},         // a database
	{adbc.StatusNotFound, "42000", []int{46, 63}},     // a function
	{adbc.StatusAlreadyExists, "42S01", []int{codeTableExists}},
	{adbc.StatusAlreadyExists, "42S21", []int{15}},                    // a column
	{adbc.StatusAlreadyExists, "42000", []int{82, 493}},               // a database, a user or role
	{adbc.StatusInvalidArgument, "42000", []int{62}},                  // syntax
	{adbc.StatusInvalidArgument, "07001", []int{456}},                 // a parameter without a value
	{adbc.StatusInvalidArgument, "42000", []int{115, 452}},            // a setting
	{adbc.StatusInvalidArgument, "42000", []int{20, 34, 35, 36, 42}},  // the number or values of arguments
	{adbc.StatusInvalidArgument, "42000", []int{43, 44, 50, 53, 386}}, // types
	{adbc.StatusInvalidArgument, "42000", []int{56, 80, 179, 184, 207, 215, 352, 370, 455}},
	{adbc.StatusInvalidData, "22018", []int{6, 25, 26, 27, 38, 41, 70, 72, 117, 130, 376, 457, 467, 675, 676, 691}},
	{adbc.StatusInvalidData, "22003", []int{69, 131, 321, 407}}, // out of range
	{adbc.StatusInvalidData, "22012", []int{153}},               // division by zero
	{adbc.StatusInvalidData, "22004", []int{349}},               // NULL
	{adbc.StatusIntegrity, "23000", []int{469}},
	{adbc.StatusNotImplemented, "0A000", []int{1, codeNotImplemented, 344}},
	{adbc.StatusUnauthenticated, "28000", []int{192, 193, 194, 195, 516}},
	{adbc.StatusUnauthorized, "42501", []int{164, 291, 392, 497}},
	{adbc.StatusTimeout, "HYT00", []int{159, 160, 209}},
	{adbc.StatusCancelled, "HY008", []int{394, 735}},
	{adbc.StatusIO, "08000", []int{32, 198, 210, 279}},
	{adbc.StatusInternal, "HY000", []int{49}},
}

// describe returns err as an adbc.Error. Every error of package client goes through it on its way out.
func describe(err error) error {
	if _, described := errors.AsType[adbc.Error](err); described || err == nil {
		return err
	}
	return withStatus(meaningOf(err).status, err)
}

func withStatus(status adbc.Status, cause error) error {
	f := &failure{adbc.Error{Code: status, Msg: cause.Error(), VendorCode: int32(codeOf(cause))}, cause}
	copy(f.standard.SqlState[:], meaningOf(cause).sqlState)
	return f
}

func meaningOf(err error) meaning {
	code := codeOf(err)
	if i := slices.IndexFunc(meanings, func(m meaning) bool { return slices.Contains(m.codes, code) }); i >= 0 {
		return meanings[i]
	}
	if refusal, ok := errors.AsType[*client.StatusError](err); ok {
		return meaning{status: statusOfHTTP(refusal.Status)}
	}
	switch {
	case errors.Is(err, context.Canceled):
		return meaning{status: adbc.StatusCancelled, sqlState: "HY008"}
	case errors.Is(err, context.DeadlineExceeded) || has[*client.StallError](err):
		return meaning{status: adbc.StatusTimeout, sqlState: "HYT00"}
	case errors.Is(err, client.ErrSessionLost):
		return meaning{status: adbc.StatusInvalidState, sqlState: "08003"}
	case has[*client.ConnectionError](err):
		return meaning{status: adbc.StatusIO, sqlState: "08000"}
	case has[*typemap.UnknownColumnError](err):
		return meaning{status: adbc.StatusNotFound, sqlState: "42S22"}
	case has[*typemap.Error](err) || has[*typemap.ValueError](err):
		return meaning{status: adbc.StatusInvalidData, sqlState: "22000"}
	}
	return meaning{status: adbc.StatusUnknown}
}

func statusOfHTTP(status int) adbc.Status {
	switch status {
	case http.StatusUnauthorized:
		return adbc.StatusUnauthenticated
	case http.StatusForbidden:
		return adbc.StatusUnauthorized
	}
	return adbc.StatusIO
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// codeOf returns the server's code in err, or 0.
func codeOf(err error) int {
	if exception, ok := errors.AsType[*client.Exception](err); ok {
		return exception.Code
	}
	return 0
}
