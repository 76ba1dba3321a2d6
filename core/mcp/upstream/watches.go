package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
)

// acknowledgeTimeout is how long a legacy client's request waits for its watch to
// be acknowledged, so that the client misses no change that follows the request.
const acknowledgeTimeout = 2 * time.Second

// watches are the subscriptions/listen requests that a session keeps open on a
// modern server for a legacy client: one for the lists, and one for each resource.
type watches struct {
	started   sync.Once
	resources mcp.Inflight[string, context.CancelFunc] // by URI
	listens   mcp.Inflight[string, ownListen]
}

// ownListen is one subscriptions/listen request of a watch.
type ownListen struct {
	acknowledged   atomic.Bool
	onAcknowledged func()
	cancel         context.CancelFunc
}

// watchForLegacyClient watches the lists, whose changes a legacy client expects
// without asking, and the resources that it has subscribed to.
func (s *session) watchForLegacyClient() {
	s.watches.started.Do(func() {
		for _, uri := range s.link.settings.resources() {
			go s.watchResource(resourceRequest(mcp.Subscribe, uri), func(jsonrpc.Message, error) {})
		}
		if filter := mcp.ListFilter(func(list mcp.List) bool { return s.server.Load().Offers(list.Capability, "listChanged") }); filter != nil {
			s.watch(s.ctx, filter)
		}
	})
}

// watchResource carries out resources/subscribe or resources/unsubscribe.
func (s *session) watchResource(request jsonrpc.Message, done Done) {
	uri, named := request.Body.Get("uri").Text()
	switch {
	case !named:
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "uri must be a string"})
		return
	case !s.server.Load().Offers("resources", "subscribe"):
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: "the server offers no resource subscriptions"})
		return
	}
	resources := &s.watches.resources
	if cancel := resources.Take(uri); cancel != nil {
		(*cancel)()
	}
	if request.Method == mcp.Subscribe {
		if resources.Len() >= maxSubscriptions {
			done(jsonrpc.Message{}, fmt.Errorf("no more than %d resources can be subscribed to", maxSubscriptions))
			return
		}
		if ctx, cancel := context.WithCancel(s.ctx); resources.Add(uri, &cancel) {
			s.watch(ctx, rawjson.Object{}.With("resourceSubscriptions", rawjson.Array(rawjson.String(uri))))
		} else {
			cancel() // a concurrent request has just subscribed to it
		}
	}
	done(mcp.EmptyAnswer(request), nil)
}

// watch keeps a subscriptions/listen open until ctx ends, sending it again whenever
// it drops. It returns once the first one has been acknowledged or has failed.
func (s *session) watch(ctx context.Context, filter rawjson.Object) {
	begun := make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	go func() {
		for failures := 1; ctx.Err() == nil; failures++ {
			acknowledged, err := s.listenOnce(ctx, filter, begin)
			begin()
			if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && refusal.Code == jsonrpc.CodeUnknownMethod || errors.Is(err, mcp.ErrSessionLost) {
				return
			}
			if acknowledged {
				failures = 1
			}
			retry.Sleep(ctx, listenBackoff.Delay(failures))
		}
	}()
	retry.Wait(ctx, acknowledgeTimeout, begun)
}

// listenOnce sends one subscriptions/listen and waits until it ends.
func (s *session) listenOnce(ctx context.Context, filter rawjson.Object, onAcknowledged func()) (acknowledged bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	params := rawjson.Object{}.With("notifications", filter.Value()).With("_meta", s.modernMeta(nil).Value())
	request := jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Listen, params)
	listen := &ownListen{onAcknowledged: onAcknowledged, cancel: cancel}
	s.watches.listens.Add(request.ID.Key(), listen)
	defer s.watches.listens.Remove(request.ID.Key(), listen)
	_, err = s.fetch(ctx, request)
	return listen.acknowledged.Load(), err
}
