version: "2"
run:
  build-tags: [integration, spark, memory, install, duckdb_arrow]
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, testifylint, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
