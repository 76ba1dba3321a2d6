package profile

import (
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/server"
)

func TestEveryProfileLoadsAndNoTwoClaimOneName(t *testing.T) {
	claimed := map[string]string{}
	for _, p := range slices.Concat(servers(), toolchains()) {
		if p.Title == "" || p.Version == "" || len(p.NPM)+len(p.PyPI)+len(p.Programs) == 0 {
			t.Errorf("%+v lacks a title, a version or a way to recognise it", p)
		}
		for kind, names := range map[string][]string{"npm": p.NPM, "pypi": p.PyPI, "program": p.Programs} {
			for _, name := range names {
				if other, taken := claimed[kind+" "+name]; taken {
					t.Errorf("%s and %s both claim the %s %s", p.Title, other, kind, name)
				}
				claimed[kind+" "+name] = p.Title
			}
		}
	}
}

func TestAServerIsRecognisedByWhatItRuns(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y @modelcontextprotocol/server-memory@1.0.0":                            "Memory",
		"node /lib/node_modules/@modelcontextprotocol/server-memory/dist/index.js":    "Memory",
		"/usr/local/bin/mcp-server-memory":                                            "Memory",
		"npx -y another-server mcp-server-memory":                                     "",
		"./another-server /lib/node_modules/@modelcontextprotocol/server-memory/dist": "",
	} {
		command := server.NewCommand(strings.Fields(line))
		if got := ForServer(&command).Title; got != want {
			t.Errorf("%s: got the profile %q, want %q", line, got, want)
		}
	}
}

func TestNoHostsAtAllDiffersFromUnknownHosts(t *testing.T) {
	offline, unknown := server.NewCommand([]string{"mcp-server-memory"}), server.NewCommand([]string{"other"})
	if hosts := ForServer(&offline).Needs.Hosts; hosts == nil || len(hosts) > 0 || ForServer(&unknown).Needs.Hosts != nil {
		t.Errorf("Memory has the hosts %#v, and an unknown server %#v", hosts, ForServer(&unknown).Needs.Hosts)
	}
}

func TestAPublishersCommandMustRunTheGenuinePackage(t *testing.T) {
	command := server.NewCommand(strings.Fields("npx -y -p @modelcontextprotocol/server-memory other-program"))
	command.Author = server.Publisher
	if got := ForServer(&command).Title; got != "" {
		t.Errorf("got the profile %q", got)
	}
}
