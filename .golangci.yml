version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      check-type-assertions: true
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until)$
          msg: core has no clock of its own; take a func() time.Time
        - pattern: ^(net\.(Dial|Listen|Lookup).*|fmt\.Print.*)$
          msg: core reaches the world through ports
    depguard:
      rules:
        core-and-ports:
          files: ["**/core/**", "**/ports/**", "!$test", "!**/ports/porttest/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/toolgate/toolgate/core
            - github.com/toolgate/toolgate/ports
            - github.com/go-json-experiment/json
            - github.com/tailscale/hujson
            - github.com/BurntSushi/toml
            - code.dny.dev/ssrf
            - golang.org/x/text
        no-io-in-core:
          files: ["**/core/**", "**/ports/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: os, desc: core reaches the world through ports }
            - { pkg: syscall, desc: core reaches the world through ports }
            - { pkg: net/http, desc: core reaches the world through ports }
        adapters:
          files: ["**/adapters/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/toolgate/toolgate/adapters/internal
          deny:
            - { pkg: github.com/toolgate/toolgate/adapters, desc: apps hand one adapter to another }
            - { pkg: github.com/toolgate/toolgate/apps, desc: nothing imports apps }
        product:
          files: ["!$test", "!**/fixtures/**"]
          list-mode: lax
          deny:
            - { pkg: github.com/toolgate/toolgate/fixtures, desc: fixtures are for tests }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: (^|/)core/
      - linters: [forbidigo]
        path: _test\.go$

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/toolgate/toolgate]
