package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// namer names the new servers of one review. Different servers of one name are told apart by their
// projects or their clients, and by a number only if they have neither. Its keys are in lower case.
type namer struct {
	*Importer
	// needsEntry is set if a name must also be free in the workspace's .mcp.json.
	needsEntry bool
	// taken has the project of each name's server, as far as that is known.
	taken map[string]string
	// wanted counts the new servers that have a name, and wantedByUser those of them that have no project.
	wanted, wantedByUser map[string]int
	// numbers has the last number that was tried after each name.
	numbers map[string]int
}

func (im *Importer) newNamer(ctx context.Context, planned []*ImportItem) (*namer, error) {
	n := &namer{Importer: im, taken: map[string]string{}, wanted: map[string]int{}, wantedByUser: map[string]int{}, numbers: map[string]int{}}
	for _, item := range planned {
		if n.wanted[strings.ToLower(item.Name)]++; item.Project == "" {
			n.wantedByUser[strings.ToLower(item.Name)]++
		}
	}
	_, err := im.Servers.Planner.agents.Get(im.Agent)
	if n.needsEntry = err == nil && !im.NoEntry; err != nil && (im.Agent != agent.Default || !errors.Is(err, agent.ErrUnknown)) {
		return nil, err
	}
	return n, im.Servers.Planner.vault.View(ctx, func(tx vault.Tx) error {
		for _, name := range serverNames(tx, im.Agent) {
			n.taken[strings.ToLower(name)] = ""
		}
		return nil
	})
}

func (n *namer) choose(ctx context.Context, item *ImportItem) (string, error) {
	if item.As != "" {
		return n.Servers.Planner.freeName(ctx, Order{Agent: n.Agent, Name: item.As, Candidate: item.Spec.Candidate, NoEntry: n.NoEntry})
	}
	own := strings.ToLower(item.Name)
	for proposals := n.proposals(item); ; proposals = proposals[1:] {
		if len(proposals) == 0 {
			n.numbers[own] = max(n.numbers[own], 1) + 1
			proposals = []string{stem(item.Name) + "-" + strconv.Itoa(n.numbers[own])}
		}
		name, key := proposals[0], strings.ToLower(proposals[0])
		if _, taken := n.taken[key]; taken || key != own && n.wanted[key] > 0 {
			continue
		}
		if n.needsEntry {
			if _, err := n.Servers.Entries.Prepare(ctx, server.ID{Agent: n.Agent, Name: name}, item.Command != nil); errors.Is(err, ports.ErrForeignEntry) {
				continue
			} else if err != nil {
				return "", err
			}
		}
		n.taken[key] = item.Project
		return name, nil
	}
}

// proposals returns the names that an item's server could have, best first.
func (n *namer) proposals(item *ImportItem) (names []string) {
	own := strings.ToLower(item.Name)
	if n.wanted[own] == 1 || item.Project == "" && (item.Client == "" || n.wantedByUser[own] == 1) {
		names = append(names, item.Name)
	}
	with := func(words ...string) string {
		return stem(item.Name) + "-" + stem(registry.SanitizeName(strings.Join(words, " ")))
	}
	if item.Project != "" {
		project := filepath.Base(item.Project)
		longer := []string{with(filepath.Base(filepath.Dir(item.Project)), project), with(project, item.Client)}
		if n.taken[strings.ToLower(with(project))] == item.Project {
			slices.Reverse(longer)
		}
		names = append(append(names, with(project)), longer...)
	}
	if item.Client != "" {
		sum := digestOf(append([]string{item.Client, item.Project}, item.Path...))
		names = append(names, with(item.Client), with(item.Client, fmt.Sprintf("%x", sum[:2])))
	}
	return names
}

// stem shortens a valid name, so that two of them with a dash between them are still one.
func stem(name string) string { return strings.TrimRight(name[:min(len(name), 31)], "-_") }
