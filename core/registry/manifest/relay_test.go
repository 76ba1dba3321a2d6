package manifest

import (
	"strings"
	"testing"
)

func TestARelayIsKnownByItsArguments(t *testing.T) {
	for args, want := range map[string]Relay{
		"bridge":                                   {Merged: true},
		"--agent=a bridge --home /h":               {Agent: "a", Home: "/h", Merged: true},
		"proxy --agent a":                          {Agent: "a"},
		"bridge https://h.test --agent a":          {Agent: "a"},
		"bridge https://h.test --server s":         {Server: "s"},
		"proxy --agent a --server s --home /h":     {Agent: "a", Server: "s", Home: "/h", Stored: true},
		"proxy --server s -- program --agent else": {Server: "s", Wraps: true},
	} {
		if got := ReadRelay(strings.Fields(args)); got != want {
			t.Errorf("%s: got %+v, want %+v", args, got, want)
		}
	}
}
