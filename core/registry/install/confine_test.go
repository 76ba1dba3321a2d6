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
	w := newWorld(t)
	c := command("npx -y tool")
	for _, name := range []string{"TYPED", "ECHOED", "LEFT"} {
		input := c.AddInput(registry.Input{Name: name, Default: secret.New("/default")})
		c.Command.Env = append(c.Command.Env, registry.Setting{Name: name, Value: registry.Template{input}})
	}
	plan, err := w.Fill(w.plan(c), registry.Values{"TYPED": secret.New("/typed"), "ECHOED": secret.New("/default")})
	w.must(err)
	outcome, err := w.Install(t.Context(), plan, install.Options{})
	w.must(err)
	if got := outcome.Record.Command; got.Author != server.Publisher || len(got.Typed) != 1 || got.Typed[0].Reveal() != "/typed" {
		t.Errorf("the author is %q, and %d values count as typed", got.Author, len(got.Typed))
	}
}

func TestAServerOfStoreFormat1IsAttributedByWhereItCameFrom(t *testing.T) {
	w := newWorld(t)
	filesystem, _ := catalogue.Find("filesystem")
	for _, c := range []struct {
		candidate registry.Candidate
		values    registry.Values
		want      server.Author
	}{
		{filesystem.Candidate, registry.Values{"DIRECTORY": secret.New("/notes")}, server.Publisher},
		{command("npx -y imported"), nil, server.User},
	} {
		plan, err := w.NewSpec(t.Context(), install.Order{Agent: agent.Default, Candidate: c.candidate, Values: c.values})
		w.must(err)
		plan.Author = ""
		outcome, err := w.Install(t.Context(), plan, install.Options{})
		w.must(err)
		old := outcome.Record
		old.Command.Author, old.Command.Typed = "", nil
		got, err := w.WithAuthor(t.Context(), old)
		if w.must(err); got.Command.Author != c.want || len(got.Command.Typed) != len(c.values) || got.Command.Limits.Project != nil {
			t.Errorf("%s: got %+v", plan.ID.Name, got.Command)
		}
	}

	typed := server.Record{ID: server.ID{Agent: agent.Default, Name: "typed"}, Command: &server.Command{Limits: server.Limits{Folders: []string{"/notes"}}}}
	got, err := w.WithAuthor(t.Context(), typed)
	if w.must(err); got.Command.Author != server.User || got.Command.Limits.Project == nil || *got.Command.Limits.Project {
		t.Errorf("a server that was kept to its folders now has %+v", got.Command)
	}
}
