// Package test checks the library and the command against a real ClickHouse, a
// real S3 server, pyarrow, DuckDB and polars. Its tests need the build tag
// integration and the tools of scripts/setup; scripts/test has both.
package test
