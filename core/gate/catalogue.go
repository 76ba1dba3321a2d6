package gate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	// listingLife is how long annotations are believed when no change is announced.
	listingLife = 5 * time.Minute
	// listingTimeout is on top of the time that the server may take to start.
	listingTimeout = 3 * time.Minute
	// maxListings ends the chase after a server that changes while it is being listed.
	maxListings = 3
	// maxWaiting bounds the calls that wait for a listing, cancelled ones included.
	maxWaiting = 1024
	// maxListingBytes bounds all pages of a listing together.
	maxListingBytes = jsonrpc.MaxSize
)

// listed is what a server says of a tool. The zero value is a tool that it does not list.
type listed struct {
	definition pin.Definition
	hints      policy.Hints // the strictest, if the name is listed twice
	seen       time.Time
	// lookalike marks a name that is not listed, but that a lenient server could take for another.
	lookalike bool
}

// catalogue holds the server's live listing.
type catalogue struct {
	generation atomic.Uint64 // moves when listings under way may be out of date

	mu      sync.Mutex
	tools   map[string]*listed
	listing bool    // the gate's own listing is under way
	waiting []*call // for that listing, in order
}

func (k *catalogue) find(tool string, now time.Time) *listed {
	k.mu.Lock()
	defer k.mu.Unlock()
	if l := k.tools[tool]; l != nil && now.Sub(l.seen) < listingLife {
		return l
	}
	return nil
}

func (k *catalogue) forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.generation.Add(1)
	k.tools = nil
}

// keep replaces the listing with one that began in generation. The caller holds k.mu.
func (k *catalogue) keep(tools map[string]*listed, generation uint64) {
	if k.generation.Load() == generation {
		k.tools = tools
	}
}

// offer is keep, unless calls are waiting, which later ones would then overtake.
func (k *catalogue) offer(tools map[string]*listed, generation uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.listing {
		k.keep(tools, generation)
	}
}

// awaitListing holds a call until the gate has listed the server by itself. That
// happens again for each tool that is missing, which may be a new and destructive one.
func (g *Gate) awaitListing(c *call) {
	k := &g.catalogue
	k.mu.Lock()
	if len(k.waiting) >= maxWaiting {
		k.mu.Unlock()
		g.fail(c, errors.New("too many calls are waiting for the server to list its tools"))
		return
	}
	k.waiting = append(k.waiting, c)
	underWay := k.listing
	k.listing = true
	k.mu.Unlock()
	if underWay {
		return
	}
	if err := g.background(func() { g.listFor(c.Message) }); err != nil {
		g.release(nil, 0, err)
	}
}

func (g *Gate) listFor(request jsonrpc.Message) {
	ctx, cancel := context.WithTimeoutCause(g.life, g.config.StartTimeout+listingTimeout, errors.New("it did not answer in time"))
	defer cancel()
	for attempt := 1; ; attempt++ {
		generation := g.catalogue.generation.Load()
		found, err := g.list(ctx, request)
		if err != nil || generation == g.catalogue.generation.Load() || attempt == maxListings {
			g.release(found.tools, generation, err)
			return
		}
	}
}

// release admits the waiting calls. The listing is kept only after the last of them, so that none is overtaken.
func (g *Gate) release(tools map[string]*listed, generation uint64, failure error) {
	k := &g.catalogue
	for {
		k.mu.Lock()
		calls := k.waiting
		k.waiting, k.listing = nil, len(calls) > 0
		if len(calls) == 0 && failure == nil {
			k.keep(tools, generation)
		}
		k.mu.Unlock()
		if len(calls) == 0 {
			return
		}
		if v := g.views.last.Load(); failure != nil && !v.doesWithout(failure) {
			g.failUnjudged(v, calls, failure)
			continue
		}
		for _, c := range calls {
			if c.listed = tools[c.tool]; c.listed == nil {
				c.listed = &listed{lookalike: resemblesAny(c.tool, tools)}
			}
		}
		g.admit(calls...)
	}
}

func resemblesAny(name string, tools map[string]*listed) bool {
	for other := range tools {
		if rawjson.EqualFold(name, strings.TrimSpace(other)) {
			return true
		}
	}
	return strings.TrimFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) != name
}

// doesWithout reports whether calls can be judged although the listing failed:
// the server has none, or it refuses to give one and no verdict depends on it.
func (v *view) doesWithout(failure error) bool {
	_, answered := errors.AsType[*jsonrpc.Error](failure)
	return unknownMethod(failure) || answered && !v.restricted() && !v.Agent.StrictPinning
}

func unknownMethod(failure error) bool {
	answer, answered := errors.AsType[*jsonrpc.Error](failure)
	return answered && answer.Code == jsonrpc.CodeUnknownMethod
}

func (g *Gate) failUnjudged(v *view, calls []*call, failure error) {
	for _, c := range calls {
		_ = g.config.Audit.Append(v.record(audit.ToolRefused, c, policy.Decision{Rule: "the server's tools could not be listed"})) // it fails either way
		g.fail(c, fmt.Errorf("the call was not sent, since the server's tools could not be listed: %w", failure))
	}
}

// list reads all tools, and has them pinned.
func (g *Gate) list(ctx context.Context, like jsonrpc.Message) (*listing, error) {
	found := newListing()
	err := g.fetchPages(ctx, mcp.ListTools, like, func(answer jsonrpc.Message) error {
		_, err := found.add(answer, g.current(g.views.last.Load()), g.config.Now())
		return err
	})
	if err == nil {
		err = g.observe(found.entries, true, true)
	}
	return found, err
}

// fetchPages reads all pages, in the era and with the capabilities of a client's request.
func (g *Gate) fetchPages(ctx context.Context, method string, like jsonrpc.Message, read func(jsonrpc.Message) error) error {
	return mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		answer, err := g.link.Fetch(ctx, NewRequestLike(like, method, params))
		if err != nil {
			return nil, err
		}
		return answer.Body, read(answer)
	})
}

// NewRequestLike makes a request of Toolgate's own, in the era and with the capabilities of a client's.
func NewRequestLike(like jsonrpc.Message, method string, params rawjson.Object) jsonrpc.Message {
	var meta rawjson.Object
	for _, key := range []string{mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClient} {
		meta = meta.With(key, mcp.Meta(like).Get(key))
	}
	return mcp.WithMeta(jsonrpc.NewRequest(jsonrpc.NewID(), method, params), meta)
}

func (g *Gate) observe(page []entry, first, last bool) error {
	v := g.views.last.Load()
	if v.Pins == nil {
		return nil
	}
	definitions := make([]pin.Definition, len(page))
	for i, tool := range page {
		definitions[i] = tool.definition
	}
	return g.config.Pins.Observe(g.life, v.Server.ID, definitions, first, last, v.Agent.StrictPinning)
}
