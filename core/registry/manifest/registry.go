package manifest

import (
	"errors"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
)

// readRegistry reads a server.json, a registry entry or a list of either.
func readRegistry(document rawjson.Value) (servers []Server, err error) {
	entries := first(document.Get("servers"), document).Elements()
	if entries == nil {
		entries = append(entries, document)
	}
	if len(entries) > maxServers {
		return nil, errTooMany
	}
	for _, text := range entries {
		entry, err := registry.ParseEntry(text)
		if errors.Is(err, registry.ErrNotEntry) {
			continue
		} else if err != nil {
			return nil, err
		}
		s := Server{Candidate: entry.Candidates[0]}
		for _, other := range entry.Candidates[1:] {
			s.addAlternative(Server{Candidate: other})
		}
		servers = append(servers, s)
	}
	return servers, nil
}
