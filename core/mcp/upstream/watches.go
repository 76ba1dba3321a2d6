package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// acknowledgePatience is how long a legacy client's request waits for its
	// watch to be in place, so that it misses no change that follows.
	acknowledgePatience = 2 * time.Second

	firstRelisten, lastRelisten = time.Second, 30 * time.Second
)

// watches are the subscriptions/listen requests that a session keeps open on a
// modern server for a legacy client: one for the lists, and one for each resource.
type watches struct {
	mu        sync.Mutex
	resources map[string]context.CancelFunc
	attempts  map[string]attempt // by the key of the request's id
}

type attempt struct{ acknowledged, interrupt func() }

// watchForLegacyClient watches what a legacy client expects to hear of unasked.
func (s *session) watchForLegacyClient() {
	s.watching.Do(func() {
		var filter rawjson.Object
		for _, list := range mcp.Lists {
			if s.greeting.Load().offers(list.Capability, "listChanged") {
				filter = filter.With(list.Filter, rawjson.Value("true"))
			}
		}
		for _, uri := range s.link.interests.resources() {
			go s.watchResource(resourceRequest(mcp.Subscribe, uri), func(jsonrpc.Message, error) {})
		}
		if filter != nil {
			s.watch(s.life, filter)
		}
	})
}

// watchResource carries out resources/subscribe or resources/unsubscribe.
func (s *session) watchResource(request jsonrpc.Message, done Done) {
	uri, named := request.Body.Get("uri").Text()
	switch {
	case !named:
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "uri is a string"})
		return
	case !s.greeting.Load().offers("resources", "subscribe"):
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: "the server offers no resource subscriptions"})
		return
	}
	s.watches.forget(uri)
	if request.Method == mcp.Subscribe {
		ctx, cancel := context.WithCancel(s.life)
		if !s.watches.keep(uri, cancel) {
			cancel()
			done(jsonrpc.Message{}, fmt.Errorf("no more than %d resources can be subscribed to", maxSubscriptions))
			return
		}
		s.watch(ctx, rawjson.Object{}.With("resourceSubscriptions", rawjson.Array(rawjson.String(uri))))
	}
	done(mcp.EmptyAnswer(request), nil)
}

// watch listens until ctx ends, again after each drop, and returns once it has begun.
func (s *session) watch(ctx context.Context, filter rawjson.Object) {
	begun := make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	go func() {
		for pause := firstRelisten; ctx.Err() == nil; pause = min(2*pause, lastRelisten) {
			acknowledged, err := s.listenOnce(ctx, filter, begin)
			begin()
			if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && refusal.Code == jsonrpc.CodeUnknownMethod || errors.Is(err, mcp.ErrSessionLost) {
				return
			}
			if acknowledged {
				pause = firstRelisten
			}
			within(pause, ctx.Done())
		}
	}()
	within(acknowledgePatience, begun)
}

func (s *session) listenOnce(ctx context.Context, filter rawjson.Object, begin func()) (acknowledged bool, err error) {
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	params := rawjson.Object{}.With("notifications", filter.Value()).With("_meta", s.stamp(nil).Value())
	request := jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Listen, params)

	w, key := &s.watches, request.ID.Key()
	w.mu.Lock()
	if w.attempts == nil {
		w.attempts = map[string]attempt{}
	}
	w.attempts[key] = attempt{interrupt: interrupt, acknowledged: func() {
		acknowledged = true
		begin()
	}}
	w.mu.Unlock()

	_, err = s.fetch(ctx, request)

	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.attempts, key)
	return acknowledged, err
}

func (w *watches) acknowledge(id jsonrpc.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if a, ok := w.attempts[id.Key()]; ok {
		a.acknowledged()
	}
}

func (w *watches) interrupt(id jsonrpc.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if a, ok := w.attempts[id.Key()]; ok {
		a.interrupt()
	}
}

func (w *watches) keep(uri string, cancel context.CancelFunc) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if earlier := w.resources[uri]; earlier != nil {
		earlier()
	} else if len(w.resources) >= maxSubscriptions {
		return false
	}
	if w.resources == nil {
		w.resources = map[string]context.CancelFunc{}
	}
	w.resources[uri] = cancel
	return true
}

func (w *watches) forget(uri string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cancel := w.resources[uri]; cancel != nil {
		cancel()
		delete(w.resources, uri)
	}
}
