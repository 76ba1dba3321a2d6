package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/ports"
)

// Candidates returns the ways in which a name can be installed, the best first and
// at least one. A name with a slash is fetched from the registry afresh, and any
// other is the catalogue's. An empty version is the latest, or the catalogue's pin.
func Candidates(ctx context.Context, feed ports.Registry, name, version string) ([]registry.Candidate, error) {
	if !strings.Contains(name, "/") {
		candidate, err := fromCatalogue(name, version)
		return []registry.Candidate{candidate}, err
	}
	namespace, rest, _ := strings.Cut(name, "/")
	if namespace == "" || strings.ContainsAny(namespace, ":@") || strings.ContainsAny(rest, "/?#") { // a URL must not reach the registry's logs
		return nil, errors.New("that is no registry name, such as io.github.owner/server: `toolgate search` finds one, `toolgate import` takes a URL and `toolgate add` a command")
	}
	entry, err := feed.Get(ctx, name, version)
	if err != nil {
		return nil, err
	}
	if obstacle := entry.Obstacle(); obstacle.Reason != "" {
		return nil, fmt.Errorf("%s %s cannot be installed: %s", entry.Name, entry.Version, obstacle)
	}
	return slices.DeleteFunc(entry.Candidates, func(c registry.Candidate) bool { return !c.Installable() }), nil
}

func fromCatalogue(name, version string) (registry.Candidate, error) {
	entry, found := catalogue.Find(name)
	switch {
	case !found:
		var names []string
		for _, e := range catalogue.Entries() {
			names = append(names, e.Name)
		}
		return registry.Candidate{}, fmt.Errorf("the catalogue has only %s; `toolgate search WORD` finds a registry name, such as io.github.owner/server", strings.Join(names, ", "))
	case version == "" || version == "latest" || version == entry.Origin.Version:
		return entry.Candidate, nil
	}
	entry.Notes = append(entry.Notes, "The catalogue's effects were drawn up for version "+entry.Origin.Version+".")
	return repin(entry.Candidate, version)
}
