package tomlconfig_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/tomlconfig"
	"github.com/toolgate/toolgate/core/agent"
)

func TestIsolationHoldsUnlessItIsWaivedInSoManyWords(t *testing.T) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	for _, c := range []struct {
		text, refusal string
		want          agent.Isolation
	}{
		{text: ""},
		{text: `isolation = "required"`},
		{text: `isolation = "none"`, want: agent.Isolation{Off: true}},
		{text: `writable = ["~/notes/", " ~ "]`, want: agent.Isolation{Writable: []string{filepath.Join(user, "notes"), user}}},
		{text: `readable = ["~/.aws"]`, want: agent.Isolation{Readable: []string{filepath.Join(user, ".aws")}}},
		{text: `readable = ["~/.toolgate"]`, refusal: "readable names part of Toolgate's home"},
		{text: `isolation = "non"`, refusal: `did you mean "none"`},
		{text: `isolation = false`, refusal: "must be a string"},
		{text: `writable = ["notes"]`, refusal: "absolute"},
		{text: `writable = [""]`, refusal: "absolute"},
		{text: `writable = ["~/.toolgate/agents"]`, refusal: "Toolgate's home"},
	} {
		agents := tomlconfig.NewAgents(filepath.Join(user, ".toolgate"))
		write(t, agents.Path("nova"), c.text)
		got, err := agents.Get("nova")
		if err != nil && (c.refusal == "" || !strings.Contains(err.Error(), c.refusal)) || err == nil && (c.refusal != "" || !cmp.Equal(got.Isolation, c.want)) {
			t.Errorf("%s: got %+v, %v", c.text, got, err)
		}
	}
}
