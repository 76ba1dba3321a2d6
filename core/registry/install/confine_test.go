package install_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestOnlyValuesThatTheUserTypedCountInAPublishersCommand(t *testing.T) {
	h := newHarness(t)
	c := command("npx -y tool")
	for _, name := range []string{"TYPED", "ECHOED", "LEFT"} {
		input := c.AddInput(registry.Input{Name: name, Default: secret.New("/default")})
		c.Command.Env = append(c.Command.Env, registry.Setting{Name: name, Value: registry.Template{input}})
	}
	spec, err := h.Planner.Fill(h.spec(c), registry.Values{"TYPED": secret.New("/typed"), "ECHOED": secret.New("/default")})
	h.must(err)
	result, err := h.Installer.Install(t.Context(), spec, install.Options{})
	h.must(err)
	if got := result.Record.Command; got.Author != server.Publisher || len(got.Typed) != 1 || got.Typed[0].Reveal() != "/typed" {
		t.Errorf("the author is %q, and %d values count as typed", got.Author, len(got.Typed))
	}
}

func TestAServerOfStoreFormat1GetsItsAuthorFromWhereItCameFrom(t *testing.T) {
	h := newHarness(t)
	filesystem, _ := catalogue.Find("filesystem")
	for _, c := range []struct {
		candidate registry.Candidate
		values    registry.Values
		want      server.Author
	}{
		{filesystem.Candidate, registry.Values{"DIRECTORY": secret.New("/notes")}, server.Publisher},
		{command("npx -y imported"), nil, server.User},
	} {
		spec, err := h.Planner.NewSpec(t.Context(), install.Order{Agent: agent.Default, Candidate: c.candidate, Values: c.values})
		h.must(err)
		spec.Author = ""
		result, err := h.Installer.Install(t.Context(), spec, install.Options{})
		h.must(err)
		old := result.Record
		old.Command.Author, old.Command.Typed = "", nil
		got, err := h.Records.WithAuthor(t.Context(), old)
		if h.must(err); got.Command.Author != c.want || len(got.Command.Typed) != len(c.values) || got.Command.Limits.Project != nil {
			t.Errorf("%s: got %+v", spec.ID.Name, got.Command)
		}
	}

	typed := server.Record{ID: server.ID{Agent: agent.Default, Name: "typed"}, Command: &server.Command{Limits: server.Limits{Folders: []string{"/notes"}}}}
	got, err := h.Records.WithAuthor(t.Context(), typed)
	if h.must(err); got.Command.Author != server.User || got.Command.Limits.Project == nil || *got.Command.Limits.Project {
		t.Errorf("a server that was kept to its folders now has %+v", got.Command)
	}
}
