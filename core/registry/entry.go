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

// ErrNotEntry means that a text is JSON of some other kind, which another parser may know.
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
	// The registry writes only the outer block. One inside "server" comes from the publisher, and is not trusted.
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
	name, withdrawn := ProposeName(e.Name), statusObstacle(e.Status, official.word("statusmessage"))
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
		return 3 // Any other obstacle is more useful to show.
	case !c.Installable():
		return 2
	case c.Remote != nil && c.Remote.SSEOnly:
		return 1
	}
	return 0
}

func statusObstacle(status, message string) Obstacle {
	reason := Reason(status)
	if reason != Deprecated && reason != Deleted {
		return Obstacle{}
	}
	if message != "" {
		message = ": " + message
	}
	return Obstacle{reason, "the registry marks this version as " + status + message}
}

// fields is a JSON object whose keys are in lower case and without underscores,
// so that every schema date reads alike. A member of the wrong type is absent.
type fields map[string]rawjson.Value

func fieldsOf(v rawjson.Value) fields {
	f := fields{}
	for _, member := range v.Object() {
		f[strings.ToLower(strings.ReplaceAll(member.Name(), "_", ""))] = member.Value
	}
	return f
}

// text returns the first of the members that is not empty. A number or a
// boolean counts as its spelling.
func (f fields) text(keys ...string) string {
	for _, key := range keys {
		if text := scalar(f[key]); text != "" {
			return text
		}
	}
	return ""
}

// word is like text, but trims the space around the value.
func (f fields) word(keys ...string) string { return strings.TrimSpace(f.text(keys...)) }

func (f fields) is(key string) bool    { return f.text(key) == "true" }
func (f fields) isNot(key string) bool { return f.text(key) == "false" }

func (f fields) list(key string) []fields {
	var list []fields
	for _, element := range f[key].Elements() {
		if element.IsString() { // Some entries list an argument as a bare word.
			list = append(list, fields{"value": element})
		} else if element.IsObject() {
			list = append(list, fieldsOf(element))
		}
	}
	return list
}

func scalar(v rawjson.Value) string {
	if v.IsNumber() || v.IsTrue() || string(v) == "false" {
		return string(v)
	}
	text, _ := v.Text()
	return text
}
