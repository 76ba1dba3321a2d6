package registry_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers"
)

var corpus = peers.SharedData("registry")

// published parses every document in the files that match pattern.
func published(t *testing.T, pattern string) (entries []registry.Entry) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(corpus, pattern))
	if len(paths) == 0 {
		t.Skip("the registry's data is not here")
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		documents := [][]byte{content}
		if filepath.Ext(path) == ".jsonl" {
			documents = slices.Collect(bytes.Lines(content))
		}
		for i, document := range documents {
			entry, err := registry.ParseEntry(document)
			if err != nil {
				t.Fatalf("%s, document %d: %v", path, i+1, err)
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

func TestAThousandPublishedServersAreInstallable(t *testing.T) {
	entries, reasons := published(t, "entries.jsonl"), map[registry.Reason]int{}
	for _, entry := range entries {
		if reasons[entry.Obstacle().Reason]++; entry.Obstacle().Reason != "" {
			t.Logf("%s: %s", entry.Name, entry.Obstacle())
		}
	}
	installable := reasons[""]
	delete(reasons, "")
	t.Logf("%d of %d are installable; the rest: %v", installable, len(entries), reasons)
	if installable < 1000 {
		t.Errorf("only %d are installable", installable)
	}
}

func TestEveryPublishedCandidateResolvesOrHasAReason(t *testing.T) {
	for _, entry := range append(published(t, "*.jsonl"), published(t, "standalone/*.json")...) {
		for _, c := range entry.Candidates {
			checkInvariants(t, c)
			if !c.Installable() {
				continue
			}
			record, err := c.Resolve(plausibleValues(c))
			if err != nil {
				t.Errorf("%s: %v", entry.Name, err)
			}
			if line := resolved(record); strings.ContainsAny(line, "{}<>") {
				t.Errorf("%s keeps a placeholder: %s", entry.Name, line)
			}
		}
	}
}

func plausibleValues(c registry.Candidate) registry.Values {
	values := registry.Values{}
	for _, input := range c.Inputs {
		switch {
		case !input.Needed():
		case len(input.Choices) > 0:
			values[input.Name] = secret.New(input.Choices[0])
		case input.Format == registry.Number, input.Format == registry.Boolean:
			values[input.Name] = secret.New("1")
		default:
			values[input.Name] = secret.New("given")
		}
	}
	return values
}

// checkInvariants checks what must be true of every entry that parses.
func checkInvariants(t *testing.T, c registry.Candidate) {
	t.Helper()
	if err := server.CheckName("server", c.Name); err != nil || c.Name == "mcp" || c.Name == "server" {
		t.Errorf("%s is to be named %q", c.Origin.Server, c.Name)
	}
	switch {
	case !c.Installable() && c.Obstacle.Detail == "":
		t.Errorf("%s has an obstacle without a sentence", c.Origin.Server)
	case !c.Installable():
	case (c.Command == nil) == (c.Remote == nil):
		t.Errorf("%s needs either a command or a remote", c.Origin.Server)
	case c.Command == nil:
	case !slices.Contains([]string{"npx", "uvx", "docker"}, c.Command.Program):
		t.Errorf("%s runs %s", c.Origin.Server, c.Command.Program)
	case (c.Origin.Version == "") == (c.Origin.UnpinnedReason == ""):
		t.Errorf("%s needs either a pin or a reason: %+v", c.Origin.Server, c.Origin)
	case strings.HasPrefix(c.Origin.Identifier, "-") || strings.ContainsAny(c.Origin.Identifier+c.Origin.Version, " \n"):
		t.Errorf("%s smuggles something: %+v", c.Origin.Server, c.Origin)
	}
}

// resolved writes a record on one line. A star marks a secret variable.
func resolved(record server.Record) string {
	var words []string
	if c := record.Command; c != nil {
		for _, v := range c.Env {
			words = append(words, map[bool]string{true: "*"}[v.Secret]+v.Name+"="+v.Value.Reveal())
		}
		words = append(words, c.Program)
		for _, arg := range c.Args {
			words = append(words, arg.Reveal())
		}
	}
	if r := record.Remote; r != nil {
		words = append(words, r.URL.Reveal())
		if r.Auth == server.AuthBearer {
			words = append(words, "bearer="+r.Token.Reveal())
		}
		for _, h := range r.Headers {
			words = append(words, h.Name+"="+h.Value.Reveal())
		}
	}
	return strings.Join(words, " ")
}
