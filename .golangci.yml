version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errchkjson
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - gocyclo
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
    - zerologlint
  settings:
    errcheck:
      exclude-functions:
        # These only give a resource back, on a path that has its own error or none.
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (*github.com/jackc/pgx/v5/pgconn.PgConn).Close
        - (github.com/jackc/pgx/v5.Tx).Rollback
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: var-naming
    depguard:
      # Data goes one way: source, formats, pgcopy, rowset, partition, runlog.
      # A step may use the types of those before it, and never one after it.
      # pgcopy is the exception: formats encodes through it.
      rules:
        values:
          files: ["**/internal/{day,fault,config,localpg}/*.go", "!$test"]
          list-mode: lax
          allow: [warehouse-loader/internal/day, warehouse-loader/internal/fault]
          deny: [{pkg: warehouse-loader/, desc: the lowest layer knows none of the others}]
        source:
          files: ["**/internal/source/*.go", "!$test"]
          list-mode: lax
          allow: [warehouse-loader/internal/day, warehouse-loader/internal/fault]
          deny:
            - {pkg: warehouse-loader/, desc: a source only gives bytes}
            - {pkg: github.com/jackc/pgx, desc: a source only gives bytes}
        below-formats:
          files: ["**/internal/{table,pgcopy}/*.go", "!$test"]
          deny: [{pkg: warehouse-loader/formats, desc: formats builds on this package}]
        before-rowset:
          files: ["**/internal/{table,pgcopy}/*.go", "**/formats/**.go", "!$test"]
          deny: [{pkg: warehouse-loader/internal/rowset, desc: that is a later step}]
        before-partition:
          files: ["**/internal/{table,pgcopy,rowset}/*.go", "**/formats/**.go", "!$test"]
          deny: [{pkg: warehouse-loader/partition, desc: that is a later step}]
        before-runlog:
          files: ["**/internal/{table,pgcopy,rowset}/*.go", "**/{formats,partition}/**.go", "!$test"]
          deny: [{pkg: warehouse-loader/internal/runlog, desc: that is a later step}]
        steps:
          files: ["**/internal/{table,pgcopy,rowset,runlog}/*.go", "**/{formats,partition,sql}/**.go", "!$test"]
          deny:
            - {pkg: warehouse-loader/loader, desc: the steps know nothing of their order}
            - {pkg: warehouse-loader/internal/schedule, desc: the steps know nothing of the service}
            - {pkg: warehouse-loader/internal/web, desc: the steps know nothing of the service}
        product:
          files: ["!$test", "!**/internal/*test/*.go", "!**/bench/*.go"]
          deny:
            - {pkg: testing, desc: tests stay out of the binary}
            - {pkg: warehouse-loader/internal/pgtest, desc: tests stay out of the binary}
  exclusions:
    warn-unused: false
    presets: [std-error-handling]
    rules:
      # A table of cases is long, not complex.
      - path: _test\.go
        linters: [gocyclo, unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [warehouse-loader]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
