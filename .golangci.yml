version: "2"

linters:
  default: standard
  disable: [govet] # make lint runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        pure-core:
          files: ["**/broker/*.go", "!$test"]
          deny:
            - { pkg: os, desc: the queue does no I/O }
            - { pkg: net, desc: the queue does no I/O }
            - { pkg: sync, desc: the queue has one owner and no locks }
            - { pkg: github.com/asynkron, desc: the queue knows no actors }
            - { pkg: github.com/peeklock/peeklock/clockx, desc: time is an argument }
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: clockx is the only door to time
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^|/)clockx/
        linters: [forbidigo]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
