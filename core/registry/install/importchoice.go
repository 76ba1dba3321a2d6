package install

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
)

// ImportChoice is a server to import, with the values that the user gave for it.
type ImportChoice struct {
	manifest.Server
	Given registry.Values
	// As is the name to give it, which must be free. If it is empty, the server's own name is made unique.
	As string
	// Client names the client whose config has it, if that is known.
	Client string
}

// ChooseImports picks the servers that are listed in only, or all of them if that is empty. An element of
// only is a server's ID, ID:WAY, or a name, which picks every server that has it.
//
// A value's name is INPUT or SERVER.INPUT, where SERVER is an ID or a name. A value that different servers
// ask for is refused, so that a key never reaches a server that it was not meant for.
func ChooseImports(servers []manifest.Server, only []string, values registry.Values) (choices []ImportChoice, err error) {
	picked := map[string]manifest.Server{}
	for _, name := range only {
		found := pick(servers, name)
		if len(found) == 0 || slices.ContainsFunc(found, func(s manifest.Server) bool { return picked[s.ID].ID != "" }) {
			return nil, fmt.Errorf("there is no server %q to choose, or it is chosen twice; there are %s", name, strings.Join(labels(servers), ", "))
		}
		for _, s := range found {
			picked[s.ID] = s
		}
	}
	for _, s := range servers {
		if len(only) > 0 {
			s = picked[s.ID]
		}
		if s.ID != "" {
			choices = append(choices, ImportChoice{Server: s, Given: registry.Values{}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := give(choices, name, values[name]); err != nil {
			return nil, err
		}
	}
	return choices, nil
}

func waysOf(s manifest.Server) []manifest.Server {
	return append([]manifest.Server{s}, s.Alternatives...)
}

// label returns the text with which [ChooseImports] selects this way to run a server.
func label(s manifest.Server) string { return strings.TrimSuffix(s.ID+":"+s.Way, ":") }

func labels(servers []manifest.Server) (all []string) {
	for _, s := range servers {
		for _, way := range waysOf(s) {
			all = append(all, label(way))
		}
	}
	return all
}

// pick tries IDs and labels before names, since "api@2" made into a name is
// "api-2", which another server may have.
func pick(servers []manifest.Server, name string) (found []manifest.Server) {
	for _, s := range servers {
		if strings.EqualFold(name, s.ID) {
			return []manifest.Server{s}
		}
		for _, way := range waysOf(s) {
			if strings.EqualFold(name, label(way)) {
				way.Alternatives = nil
				return []manifest.Server{way}
			}
		}
		if strings.EqualFold(registry.SanitizeName(name), s.Name) {
			found = append(found, s)
		}
	}
	return found
}

func give(choices []ImportChoice, name string, value secret.Text) error {
	owner, input, _ := strings.Cut(name, ".")
	named := slices.DeleteFunc(slices.Clone(choices), func(c ImportChoice) bool { return c.ID != owner && c.Name != owner })
	if len(named) == 0 { // The dot was not after a server's name, so it is part of the input's name.
		named, input = slices.Clone(choices), name
	}
	receivers := slices.DeleteFunc(named, func(c ImportChoice) bool {
		return !slices.ContainsFunc(waysOf(c.Server), func(way manifest.Server) bool { return way.Installable() && asks(way, input) })
	})
	if len(receivers) == 0 { // The name is not quoted, since a key may have been typed in its place.
		return problem.New(problem.Invalid, "a value names no input of the chosen servers").With(problem.Advise("see their inputs in the preview").Set("dry_run", ""))
	}
	var ids []string
	for _, receiver := range receivers {
		receiver.Given[input], ids = value, append(ids, receiver.ID)
	}
	// Several projects may hold copies of one entry.
	if slices.ContainsFunc(receivers[1:], func(other ImportChoice) bool { return !reflect.DeepEqual(other.Candidate, receivers[0].Candidate) }) {
		return fmt.Errorf("%s is an input of %s: say whose it is, as in %s.%[1]s=VALUE, or choose one server", input, strings.Join(ids, " and "), ids[0])
	}
	return nil
}

func asks(s manifest.Server, name string) bool {
	return slices.ContainsFunc(s.Inputs, func(input registry.Input) bool { return input.Name == name })
}
