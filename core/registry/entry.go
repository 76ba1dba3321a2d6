package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/rawjson"
)

// ErrNotEntry means JSON of some other kind, which another parser may know.
var ErrNotEntry = errors.New("this is neither a server.json nor a registry entry")

const officialMeta = "io.modelcontextprotocol.registry/official"

// Entry is one version of a published server.
type Entry struct {
	Name, Version      string
	Title, Description string
	Repository         string
	// Status is "active", "deprecated" or "deleted".
	Status string
	// Updated is zero, and Superseded false, unless the registry says otherwise.
	Updated    time.Time
	Superseded bool
	// Candidates has at least one element. Those that can be installed come
	// first: packages, then Streamable HTTP endpoints, then SSE ones.
	Candidates []Candidate
}

// Obstacle is zero if some candidate can be installed.
func (e Entry) Obstacle() Obstacle { return e.Candidates[0].Obstacle }

// ParseEntry reads a registry entry or a server.json of any schema date, as plain
// JSON. What is wrong within one becomes a candidate's note or obstacle.
func ParseEntry(text []byte) (Entry, error) {
	document, err := rawjson.Parse(text)
	if err != nil {
		return Entry{}, fmt.Errorf("read the server's description: %w", err)
	}
	outer := fieldsOf(document)
	doc := outer
	if outer["server"].IsObject() {
		doc = fieldsOf(outer["server"])
	}
	// Only the outer block is the registry's word; one inside "server" is the publisher's.
	official := fieldsOf(outer["meta"].Get(officialMeta))
	detail := fieldsOf(doc["versiondetail"])
	e := Entry{
		Name: doc.word("name"), Version: cmp.Or(doc.word("version"), detail.word("version")),
		Title: doc.word("title"), Description: doc.word("description"),
		Repository: cmp.Or(fieldsOf(doc["repository"]).word("url"), doc.word("repository")),
		Status:     strings.ToLower(cmp.Or(official.word("status"), doc.word("status"), "active")),
		Superseded: official.isNot("islatest") || detail.isNot("islatest"),
	}
	described := doc["packages"].IsArray() || doc["remotes"].IsArray() || strings.Contains(e.Name, "/") && e.Version != ""
	if e.Name == "" || !described {
		return Entry{}, ErrNotEntry
	}
	e.Updated, _ = time.Parse(time.RFC3339, official.word("updatedat", "publishedat"))
	e.Candidates = candidates(doc)
	name, withdrawn := ProposeName(e.Name), withdrawal(e.Status, official.word("statusmessage"))
	for i := range e.Candidates {
		c := &e.Candidates[i]
		c.Name, c.Origin.Server, c.Origin.ServerVersion = name, e.Name, e.Version
		c.Obstacle = cmp.Or(withdrawn, c.Obstacle)
	}
	return e, nil
}

func candidates(doc fields) []Candidate {
	packages, remotes := doc.list("packages"), doc.list("remotes")
	switch count := len(packages) + len(remotes); {
	case count == 0:
		return []Candidate{{Obstacle: Obstacle{NothingToRun, "the entry has no package and no hosted endpoint"}}}
	case count > maxItems:
		return []Candidate{{Obstacle: tooLarge}}
	}
	var all []Candidate
	for _, p := range packages {
		all = append(all, fromPackage(p))
	}
	for _, r := range remotes {
		all = append(all, fromRemote(r))
	}
	slices.SortStableFunc(all, func(a, b Candidate) int { return preference(a) - preference(b) })
	return all
}

func preference(c Candidate) int {
	switch {
	case c.Obstacle.Reason == UnsupportedPackage:
		return 3 // any other obstacle says more
	case !c.Installable():
		return 2
	case c.Remote != nil && c.Remote.SSEOnly:
		return 1
	}
	return 0
}

func withdrawal(status, message string) Obstacle {
	reason := Reason(status)
	if reason != Deprecated && reason != Deleted {
		return Obstacle{}
	}
	if message != "" {
		message = ": " + message
	}
	return Obstacle{reason, "the registry marks this version as " + status + message}
}
