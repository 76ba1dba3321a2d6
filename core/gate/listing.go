package gate

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// listing gathers the pages of one tools/list.
type listing struct {
	tools   map[string]*listed
	entries []entry
	bytes   int
}

func newListing() *listing { return &listing{tools: map[string]*listed{}} }

// entry is a tool on a page.
type entry struct {
	raw        rawjson.Value
	definition pin.Definition
}

// add reads a page and returns the tools that are new on it. A tool whose name
// or annotations could be read in two ways is left out, and counts as destructive.
func (l *listing) add(answer jsonrpc.Message, v *view, now time.Time) (page []entry, err error) {
	if err := answer.Body.CheckUnambiguous("tools", "nextCursor"); err != nil {
		return nil, fmt.Errorf("the server's tool list was refused: %w", err)
	}
	if l.bytes += len(answer.Raw); l.bytes > maxListingBytes {
		return nil, fmt.Errorf("the server's tool list is larger than %d MiB", maxListingBytes>>20)
	}
	tools := answer.Body.Get("tools")
	if !tools.IsArray() && !tools.IsNull() {
		return nil, errors.New("the server's tool list is not an array")
	}
	for _, raw := range tools.Elements() {
		members := raw.Object()
		if v.redactor.ContainsCredential(raw) { // what is pinned is shown to people, and a new key is no new tool
			members = redact.ScrubJSON(raw, v.credentials).Object()
		}
		name, _ := members.Get("name").Text()
		definition := pin.ParseDefinition(members)
		tool := listed{definition: definition, hints: definition.Hints, seen: now}
		doubtful := definition.Name == "" || members.CheckUnambiguous("name", "annotations") != nil ||
			members.Get("annotations").Object().CheckUnambiguous("readOnlyHint", "destructiveHint") != nil
		if doubtful {
			tool.hints = policy.Hints{Destructive: true}
		}
		if earlier := l.tools[name]; earlier != nil {
			tool.definition, tool.hints = earlier.definition, stricter(earlier.hints, tool.hints)
		} else if !doubtful {
			page = append(page, entry{raw: raw, definition: definition})
		}
		l.tools[name] = &tool
	}
	l.entries = append(l.entries, page...)
	return page, nil
}

// walk follows the client through the pages of its latest listing.
type walk struct {
	mu         sync.Mutex
	listing    *listing
	generation uint64
	next       string          // the cursor of the page to come
	cursors    map[string]bool // of the pages so far
}

// step is one page of a walk.
type step struct {
	page        []entry
	tools       map[string]*listed // of the pages so far, or of this one if it is out of turn
	first, last bool
	repeats     bool // its nextCursor has come before
}

// take reads a page. One that is out of turn, as when two walks overlap, stands alone.
func (g *Gate) take(request, answer jsonrpc.Message, generation uint64) (s step, err error) {
	cursor, next := request.Body.Get("cursor"), answer.Body.Get("nextCursor")
	v, w := g.current(g.views.last.Load()), &g.walk
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.first = !cursor.IsString(); s.first {
		w.listing, w.generation, w.cursors = newListing(), generation, map[string]bool{}
	}
	key := func(cursor rawjson.Value) string { return jsonrpc.ID(cursor).Key() }
	if !s.first && (w.listing == nil || w.next != key(cursor)) {
		alone := newListing()
		s.page, err = alone.add(answer, v, g.config.Now())
		s.tools, s.repeats = alone.tools, key(next) == key(cursor)
		return s, err
	}

	if s.page, err = w.listing.add(answer, v, g.config.Now()); err != nil {
		w.listing = nil
		return s, err
	}
	s.tools = map[string]*listed{}
	for _, tool := range s.page {
		s.tools[tool.definition.Name] = w.listing.tools[tool.definition.Name]
	}
	w.next, s.repeats = key(next), w.cursors[key(next)]
	w.cursors[w.next] = true
	var whole map[string]*listed // none until the last page: the earlier listing is out of date
	if s.last = !next.IsString() || s.repeats; s.last {
		whole, w.listing = w.listing.tools, nil
	}
	g.catalogue.mu.Lock()
	defer g.catalogue.mu.Unlock()
	g.catalogue.keep(whole, w.generation)
	return s, nil
}

// screen takes out of a page of tools/list what the agent may not call.
func (g *Gate) screen(request, answer jsonrpc.Message, generation uint64) jsonrpc.Message {
	s, err := g.take(request, answer, generation)
	if err != nil {
		return jsonrpc.NewFailure(request.ID, err)
	}
	if err := g.observe(s.page, s.first, s.last); err != nil {
		return jsonrpc.NewFailure(request.ID, refusal(err.Error()))
	}
	v, err := g.view()
	if err != nil {
		return jsonrpc.NewFailure(request.ID, refusal(err.Error()))
	}

	shown := v.callable(s.page, s.tools)
	if len(shown) < len(answer.Body.Get("tools").Elements()) {
		answer = answer.With("tools", rawjson.Array(shown...))
	}
	if s.repeats {
		answer = answer.With("nextCursor", nil)
	}
	if mcp.VersionOf(request) != "" { // a rule may be edited at any time, and is this agent's alone
		answer = answer.WithBody(mcp.Uncached(answer.Body))
	}
	return answer
}

// callable leaves out the tools that are blocked or held.
func (v *view) callable(entries []entry, tools map[string]*listed) (shown []rawjson.Value) {
	for _, entry := range entries {
		tool, held := v.appraise(entry.definition.Name, tools[entry.definition.Name])
		if held == "" && v.Agent.Policy.Preview(v.lane, tool).Verdict != policy.Block {
			shown = append(shown, entry.raw)
		}
	}
	return shown
}
