package manifest_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/fixtures/peers"
)

var update = flag.Bool("update", false, "rewrite testdata/corpus.txt")

// describe gives a server on one line. "?" marks an optional input and "*" a secret one.
func describe(s manifest.Server) string {
	name := s.Name
	if s.Way != "" {
		name += ":" + s.Way
	}
	if !s.Installable() {
		return name + " ! " + string(s.Obstacle.Reason)
	}
	shown := s.CandidateFor(nil).Display(nil)
	for i, arg := range shown.Args {
		if words := len(strings.Fields(arg)); words > 3 {
			shown.Args[i] = fmt.Sprintf("(%d words)", words)
		} else if words != 1 {
			shown.Args[i] = "'" + arg + "'"
		}
	}
	parts := []string{name + " = " + strings.TrimSpace(shown.URL+shown.Command+" "+strings.Join(shown.Args, " "))}
	var inputs []string
	for _, input := range s.Inputs {
		marks := map[bool]string{true: "*"}[input.Secret] + map[bool]string{false: "?"}[input.Needed()]
		inputs = append(inputs, input.Name+marks)
	}
	if len(inputs) > 12 {
		inputs = append(inputs[:3], fmt.Sprintf("and %d more", len(inputs)-3))
	}
	for _, list := range []struct {
		label string
		items []string
	}{{"env", shown.Env}, {"headers", shown.Headers}, {"asks", inputs}, {"loses", s.LostSettings}} {
		if len(list.items) > 0 {
			parts = append(parts, list.label+" "+strings.Join(list.items, " "))
		}
	}
	return strings.Join(parts, " | ")
}

func describeAll(servers []manifest.Server) (lines []string) {
	for _, s := range servers {
		lines = append(append(lines, describe(s)), describeAll(s.Alternatives)...)
	}
	return lines
}

// The expected results are model-labelled: each was compared with its file.
func TestEveryRealFileGivesCandidatesOrNamedReasons(t *testing.T) {
	configs, _ := filepath.Glob(peers.SharedData("configs/*__*"))
	standalone, _ := filepath.Glob(peers.SharedData("registry/standalone/*.json"))
	if len(configs) == 0 {
		t.Skip("the real files are not here")
	}
	var got []string
	for _, path := range append(configs, standalone...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		servers, err := manifest.Parse(text, manifest.Options{})
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
		got = append(append(got, "# "+filepath.Base(path)), describeAll(servers)...)
	}
	const golden = "testdata/corpus.txt"
	if *update {
		if err := os.WriteFile(golden, []byte(strings.Join(got, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, _ := os.ReadFile(golden)
	if diff := cmp.Diff(strings.Split(strings.TrimSpace(string(want)), "\n"), got); diff != "" {
		t.Error(diff)
	}
}
