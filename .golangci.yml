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
          files: ["${base-path}/core/**", "${base-path}/ports/**", "!$test", "!${base-path}/ports/porttest/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/toolgate/toolgate/core
            - github.com/toolgate/toolgate/ports
            - github.com/go-json-experiment/json
            - github.com/tailscale/hujson
            - github.com/aymanbagabas/go-udiff/lcs
            - github.com/xrash/smetrics
            - github.com/BurntSushi/toml
            - go.yaml.in/yaml/v3
            - code.dny.dev/ssrf
            - golang.org/x/text
            - golang.org/x/crypto/argon2
        no-io-in-core:
          files: ["${base-path}/core/**", "${base-path}/ports/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: os, desc: core reaches the world through ports }
            - { pkg: io/ioutil, desc: core reaches the world through ports }
            - { pkg: log, desc: only adapters and apps log }
            - { pkg: syscall, desc: core reaches the world through ports }
            - { pkg: net/http, desc: core reaches the world through ports }
            - { pkg: crypto/aes, desc: core seals through ports.Sealer }
            - { pkg: crypto/cipher, desc: core seals through ports.Sealer }
        adapters:
          files: ["${base-path}/adapters/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/toolgate/toolgate/adapters/internal
            # For their own sub-packages. The layout test keeps the other adapters away from them.
            - github.com/toolgate/toolgate/adapters/web
            - github.com/toolgate/toolgate/adapters/config/internal
          deny:
            - { pkg: github.com/toolgate/toolgate/adapters, desc: apps hand one adapter to another }
            - { pkg: github.com/toolgate/toolgate/apps, desc: nothing imports apps }
        product:
          files: ["!$test", "!${base-path}/fixtures/**"]
          list-mode: lax
          deny:
            - { pkg: github.com/toolgate/toolgate/fixtures, desc: fixtures are for tests }
            - { pkg: github.com/toolgate/toolgate/ports/porttest, desc: contract suites are for tests }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: (^|/)core/
      - linters: [forbidigo]
        path: _test\.go$
      # Toolgate relays roots, sampling and logging, which the SDK marks as deprecated.
      - linters: [staticcheck]
        path: ^fixtures/interop/
        text: "SA1019: .* feature is deprecated as of protocol version"

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/toolgate/toolgate]
