package importing

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/manifest"
	"github.com/toolgate/toolgate/core/registry"
)

// Choice is a server to import, with the values that the user gave for it.
type Choice struct {
	manifest.Server
	Given registry.Values
	// As is its name, which must be free. If it is empty, its own is made unique.
	As string
}

// Choose picks the servers that only names, as NAME or NAME:WAY, or else all of
// them. A value's name is INPUT, or SERVER.INPUT: one that several servers ask
// for is refused, so that a key never reaches a server that it was not meant for.
func Choose(servers []manifest.Server, only []string, values registry.Values) (choices []Choice, err error) {
	var known []string
	found := map[string]bool{}
	for _, s := range servers {
		if len(only) == 0 {
			choices = append(choices, Choice{Server: s, Given: registry.Values{}})
		}
		for _, way := range waysOf(s) {
			known = append(known, Label(way))
		}
		if picked, name := pick(s, only); name != "" {
			choices, found[name] = append(choices, Choice{Server: picked, Given: registry.Values{}}), true
		}
	}
	if at := slices.IndexFunc(only, func(name string) bool { return !found[name] }); at >= 0 {
		return nil, fmt.Errorf("there is no server %q to choose, or it is chosen twice; there are %s", only[at], strings.Join(known, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := give(choices, name, values); err != nil {
			return nil, err
		}
	}
	return choices, nil
}

func waysOf(s manifest.Server) []manifest.Server {
	return append([]manifest.Server{s}, s.Alternatives...)
}

// Label is how [Choose] is told to take this way to a server.
func Label(s manifest.Server) string { return strings.TrimSuffix(s.Name+":"+s.Way, ":") }

func pick(s manifest.Server, only []string) (manifest.Server, string) {
	for _, name := range only {
		if strings.EqualFold(registry.KeepName(name), s.Name) {
			return s, name
		}
		for _, way := range waysOf(s) {
			if strings.EqualFold(name, Label(way)) {
				way.Alternatives = nil
				return way, name
			}
		}
	}
	return s, ""
}

func give(choices []Choice, name string, values registry.Values) error {
	var takers []string
	for _, choice := range choices {
		input := strings.TrimPrefix(name, choice.Name+".")
		if slices.ContainsFunc(waysOf(choice.Server), func(way manifest.Server) bool { return way.Installable() && asks(way, input) }) {
			if choice.Given[input] = values[name]; !slices.Contains(takers, choice.Name) {
				takers = append(takers, choice.Name)
			}
		}
	}
	switch {
	case len(takers) == 0: // not quoted: a key may have been typed in place of a name
		return errors.New("a value names no input of the chosen servers; --dry-run shows their inputs")
	case len(takers) > 1:
		return fmt.Errorf("%s is an input of %s: say whose it is, as in %s.%[1]s=VALUE, or choose one server", name, strings.Join(takers, " and "), takers[0])
	}
	return nil
}

func asks(s manifest.Server, name string) bool {
	return slices.ContainsFunc(s.Inputs, func(input registry.Input) bool { return input.Name == name })
}
