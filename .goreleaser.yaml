version: 2
project_name: toolgate

before:
  hooks:
    - sh -c 'mkdir -p bin/completions && for shell in bash zsh fish; do go run -trimpath ./apps/toolgate completion $shell > bin/completions/toolgate.$shell; done'

env:
  - CGO_ENABLED=0
  - GOWORK=off

builds:
  - main: ./apps/toolgate
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]

snapshot:
  version_template: "{{ .Env.VERSION }}"

archives:
  - name_template: "toolgate_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    format_overrides:
      - { goos: windows, formats: [zip] }
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs/**
      - { src: bin/completions/*, dst: completions, strip_parent: true }

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Gives AI agents tools from MCP servers without giving them the keys
    maintainer: The Toolgate authors
    license: Apache-2.0
    section: net
    dependencies: [passwd]
    recommends: [ca-certificates]
    scripts:
      postinstall: apps/toolgate/debian/postinst
      preremove: apps/toolgate/debian/prerm
      postremove: apps/toolgate/debian/postrm
    contents:
      - { src: apps/toolgate/debian/toolgate.service, dst: /usr/lib/systemd/system/toolgate.service, file_info: { mode: 0644 } }
      - { src: apps/toolgate/debian/apparmor, dst: /usr/share/toolgate/apparmor.d/toolgate, file_info: { mode: 0644 } }
      - { src: LICENSE, dst: /usr/share/doc/toolgate/copyright, file_info: { mode: 0644 } }
      - { src: bin/completions/toolgate.bash, dst: /usr/share/bash-completion/completions/toolgate, file_info: { mode: 0644 } }
      - { src: bin/completions/toolgate.zsh, dst: /usr/share/zsh/vendor-completions/_toolgate, file_info: { mode: 0644 } }
      - { src: bin/completions/toolgate.fish, dst: /usr/share/fish/vendor_completions.d/toolgate.fish, file_info: { mode: 0644 } }

checksum:
  name_template: checksums.txt

changelog:
  disable: true
