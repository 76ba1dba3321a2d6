package upstream

import (
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Clients give up on a server that is slow to start: old ones on its handshake
// after 10 s, present ones on its first listing after 30 s. Shortly before
// each, the link answers in its place, and announces the real lists later.
const (
	greetingPatience = 8 * time.Second
	listingPatience  = 25 * time.Second
)

type lateness uint8

const (
	greetingLate lateness = iota + 1
	listingLate
)

// standIn remembers what the link has said in a slow server's place.
type standIn struct {
	mu      sync.Mutex
	greeted bool
	failed  bool     // a start has failed, so an empty list would only hide that again
	overdue []string // list changes to announce once the server is up
}

func standInGreeting() greeting {
	const everything = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true}}`
	return greeting{capabilities: rawjson.Value(everything).Object(), info: mcp.ToolgateInfo()}
}

func (l *Link) runLate(o *opening, by lateness) {
	l.mu.Lock()
	o.lateness = by
	l.mu.Unlock()
	l.standInFor(o)
}

// standInFor answers the waiting requests that cannot wait any longer.
func (l *Link) standInFor(o *opening) {
	overdue := func(q *queued) bool {
		return q.call != nil && !q.call.own && o.session == nil && l.standIn.covers(q.call.request.Method, o.lateness)
	}
	for _, q := range l.take(o, overdue) {
		switch request := q.call.request; request.Method {
		case mcp.Initialize, mcp.Discover:
			q.call.done(l.greetInstead(q.call), nil)
		default:
			q.call.done(mcp.EmptyAnswer(request), nil)
		}
	}
}

// AnswerHandshake answers a handshake in the place of a server that is not to be contacted
// now. The client is then owed [Link.NotifyListChanges].
func (l *Link) AnswerHandshake(request jsonrpc.Message) jsonrpc.Message {
	c := &call{request: request, envelope: envelopeOf(request)}
	l.modernClient.Store(c.modern)
	l.standIn.greetForAllLists()
	return l.greetInstead(c)
}

func (l *Link) greetInstead(c *call) jsonrpc.Message {
	if c.request.Method == mcp.Discover {
		return standInGreeting().answerDiscover(c.request)
	}
	l.introduce(c)
	return standInGreeting().answerInitialize(c.request)
}

func (s *standIn) greetForAllLists() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.greeted = true
	for _, list := range mcp.Lists {
		s.owe(list.Changed)
	}
}

// covers reports whether to answer a method in the server's place, and notes what that owes the client.
func (s *standIn) covers(method string, by lateness) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	list, isList := mcp.ListOf(method)
	switch {
	case by >= greetingLate && (method == mcp.Initialize || method == mcp.Discover):
		s.greeted = true
		s.owe(mcp.ToolsChanged)
	case by >= listingLate && isList && s.greeted && !s.failed:
		s.owe(list.Changed)
	default:
		return by >= greetingLate && method == mcp.Ping
	}
	return true
}

func (s *standIn) discredit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

func (s *standIn) owe(change string) {
	if !slices.Contains(s.overdue, change) {
		s.overdue = append(s.overdue, change)
	}
}

func (s *standIn) takeOverdue() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	overdue := s.overdue
	s.overdue = nil
	return overdue
}

// promised reports whether the client was promised a list that the server turns out to lack.
func (s *standIn) promised(method string, actual *greeting) bool {
	list, isList := mcp.ListOf(method)
	return isList && !actual.offers(list.Capability) && s.hasGreeted()
}

func (s *standIn) hasGreeted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.greeted
}

// NotifyListChanges tells a legacy client of the overdue changes. A modern one hears
// them through announceTo, once it listens.
func (l *Link) NotifyListChanges() {
	if l.modernClient.Load() {
		return
	}
	for _, change := range l.standIn.takeOverdue() {
		l.tell(nil, jsonrpc.NewNotification(change, nil))
	}
}

func (l *Link) announceTo(c *call, acknowledgement jsonrpc.Message) {
	granted := acknowledgement.Body.Get("notifications").Object()
	for _, change := range l.standIn.takeOverdue() {
		if granted.Get(mcp.FilterOf(change)).IsTrue() {
			l.tell(c, mcp.WithMeta(jsonrpc.NewNotification(change, nil), mcp.Meta(acknowledgement)))
		}
	}
}
