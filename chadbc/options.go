package chadbc

import (
	"strconv"

	"github.com/apache/arrow-adbc/go/adbc"
)

// typedOptions completes adbc.GetSetOptions for something whose options are all text.
type typedOptions struct {
	text interface {
		SetOption(key, value string) error
		GetOption(key string) (string, error)
	}
}

func (o typedOptions) SetOptionBytes(key string, value []byte) error {
	return o.text.SetOption(key, string(value))
}

func (o typedOptions) SetOptionInt(key string, value int64) error {
	return o.text.SetOption(key, strconv.FormatInt(value, 10))
}

func (o typedOptions) SetOptionDouble(key string, value float64) error {
	return o.text.SetOption(key, strconv.FormatFloat(value, 'f', -1, 64))
}

func (o typedOptions) GetOptionBytes(key string) ([]byte, error) {
	return parseOption(o, key, func(text string) ([]byte, error) { return []byte(text), nil })
}

func (o typedOptions) GetOptionInt(key string) (int64, error) {
	return parseOption(o, key, func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) })
}

func (o typedOptions) GetOptionDouble(key string) (float64, error) {
	return parseOption(o, key, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}

func parseOption[T any](o typedOptions, key string, parse func(string) (T, error)) (value T, err error) {
	text, err := o.text.GetOption(key)
	if err != nil {
		return value, err
	}
	value, err = parse(text)
	if err != nil {
		return value, errorf(adbc.StatusNotFound, "the option %q is not of the type %T", key, value)
	}
	return value, nil
}

func unknownOption(key string) error {
	return errorf(adbc.StatusNotImplemented, "there is no option %q", key)
}

func unreadableOption(key string) error {
	return errorf(adbc.StatusNotFound, "the option %q has no value that can be read", key)
}

func badValue(key, value string) error {
	return errorf(adbc.StatusInvalidArgument, "the option %s cannot be %q", key, value)
}

// checkCatalog refuses all but the one catalog.
func checkCatalog(name string) error {
	if name == "" {
		return nil
	}
	return errorf(adbc.StatusNotFound, "there is no catalog %q: ClickHouse's databases are ADBC's schemas", name)
}
