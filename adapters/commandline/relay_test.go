package commandline

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

var _ ports.CommandLine = Relays{}

func TestParseRecognisesRelays(t *testing.T) {
	for line, want := range map[string]*manifest.Relay{
		"toolgate bridge":                           {Merged: true},
		"tg --agent=a bridge --home /h":             {Agent: "a", Home: "/h", Merged: true},
		`C:\bin\Toolgate.exe proxy --agent a`:       {Agent: "a"},
		"toolgate bridge https://h.test --agent a":  {Agent: "a"},
		"toolgate bridge https://h.test --server s": {Server: "s"},
		"toolgate --server=s bridge":                {Server: "s", Stored: true},
		"toolgate bridge --server bridge":           {Server: "bridge", Stored: true},
		"toolgate proxy --server s -- x --agent b":  {Server: "s", Wraps: true, Command: []string{"x", "--agent", "b"}},
		"toolgate serve":                            nil,
		"other bridge":                              nil,
		"other proxy --agent a --server s":          nil,
		"":                                          nil,
	} {
		words := strings.Fields(line)
		if want != nil {
			want.Program = words[0]
		}
		if diff := cmp.Diff(want, Relays{}.Parse(words)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}

func TestWrittenLinesAreReadBackUnderAnyProgramName(t *testing.T) {
	relays, id := Relays{Home: "/my home"}, server.ID{Agent: "nova", Name: "proxy"}
	stored := &manifest.Relay{Program: "tg", Agent: "nova", Server: "proxy", Home: "/my home", Stored: true}
	for _, c := range []struct {
		args []string
		want *manifest.Relay
	}{
		{relays.ServerArgs(id, true), stored},
		{relays.ServerArgs(id, false), stored},
		{relays.RunArgs("s"), &manifest.Relay{Program: "tg", Server: "s", Scoped: true}},
	} {
		if diff := cmp.Diff(c.want, relays.Parse(append([]string{"tg"}, c.args...))); diff != "" {
			t.Errorf("%q (-want +got):\n%s", c.args, diff)
		}
	}
}
