package upstream

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// sendToLegacy translates a modern client's request for a legacy server.
func (s *session) sendToLegacy(c *call, done Done) {
	switch request, version := c.request, c.meta.Get(mcp.MetaVersion); {
	case version != nil && !version.Is(mcp.ModernVersion):
		done(jsonrpc.Message{}, mcp.UnsupportedVersion(version))
	case request.Method == mcp.Discover:
		done(s.server.Load().answerClient(request), nil)
	case request.Method == mcp.Listen:
		go s.serveListen(c, done)
	case request.Body.Get("requestState") != nil:
		s.rounds.resume(c, done)
	case declined(request.Body.Get("inputResponses").Object()):
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the server needs a step in the browser, which was declined"})
	case c.meta.Get(mcp.MetaLogLevel) != nil && s.link.settings.level() == nil && s.server.Load().Offers("logging"):
		// A legacy session has one log level, but each modern request has its own. So we ask
		// for all messages and filter them.
		everything := levelRequest(rawjson.String("debug"))
		s.conn.Call(c.ctx, everything, jsonrpc.Reply{Done: func(jsonrpc.Message, error) {
			s.link.settings.apply(everything)
			go s.rounds.start(c, done)
		}})
	default:
		s.rounds.start(c, done)
	}
}

// legacyRequest removes the modern parts of a request. It also gives the request a new id,
// since the client may reuse its own while the request waits for input.
func legacyRequest(c *call) jsonrpc.Message {
	params := c.request.Body.Without("_meta", "inputResponses")
	if meta := c.meta.Without(mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClient, mcp.MetaLogLevel); len(meta) > 0 {
		params = params.With("_meta", meta.Value())
	}
	return jsonrpc.NewRequest(jsonrpc.NewID(), c.request.Method, params)
}

// modernAnswer translates a legacy server's response for a modern client.
func modernAnswer(request, answer jsonrpc.Message, err error) (jsonrpc.Message, error) {
	switch {
	case err != nil:
		return jsonrpc.Message{}, err
	case !answer.Failed:
		return jsonrpc.NewResult(request.ID, mcp.ModernResult(request.Method, answer.Body)), nil
	case answer.Code() == mcp.CodeResourceNotFound && request.Method == mcp.ReadResource:
		answer = answer.With("code", rawjson.Int(jsonrpc.CodeInvalidParams))
	case answer.Code() == mcp.CodeURLElicitation:
		if visits := urlRequests(answer); visits != nil && allowsRounds(request.Method) {
			return mcp.InputRequired(request.ID, visits, ""), nil
		}
		answer = answer.With("code", rawjson.Int(jsonrpc.CodeInternal))
	}
	return answer.WithID(request.ID), nil
}

// urlRequests turns the error that asks a user to visit some URLs into input requests. Their
// round needs no requestState: the next one is sent as a new request, as the server asked.
func urlRequests(refusal jsonrpc.Message) (requests rawjson.Object) {
	elicitations := refusal.Body.Get("data").Get("elicitations").Elements()
	for i, params := range elicitations[:min(len(elicitations), maxServerRequests)] {
		requests = requests.With(string(rawjson.Int(int64(i))), mcp.InputRequest(mcp.Elicit, params.Object()))
	}
	return requests
}

func declined(responses rawjson.Object) bool {
	return slices.ContainsFunc(responses, func(m rawjson.Member) bool { return !m.Value.Get("action").Is("accept") })
}

func allowsRounds(method string) bool {
	return method == mcp.CallTool || method == mcp.GetPrompt || method == mcp.ReadResource
}

// receiveFromLegacy translates a legacy server's request or notification for a modern client,
// and drops one that the modern era does not have.
func (s *session) receiveFromLegacy(m jsonrpc.Message, from *roundTrip) {
	switch {
	case m.Kind == jsonrpc.Request && m.Method == mcp.Ping:
		s.respond(mcp.EmptyAnswer(m))
	case m.Kind == jsonrpc.Request:
		s.rounds.ask(m, from)
	case m.Method == mcp.Cancelled:
		s.rounds.cancelRequest(jsonrpc.ID(m.Body.Get("requestId")))
	case m.Method == mcp.Progress:
		if c := s.rounds.wantingProgress(m.Body.Get("progressToken")); c != nil {
			s.link.notifyClient(c, m.With("progressToken", c.meta.Get("progressToken")))
		}
	case m.Method == mcp.LogMessage:
		if c := s.rounds.wantingLog(m.Body.Get("level"), from); c != nil {
			s.link.notifyClient(c, m)
		}
	case m.Method == mcp.ResourceUpdated || mcp.FilterOf(m.Method) != "":
		s.link.listeners.Notify(m)
	case m.Method != mcp.TaskStatus && m.Method != "notifications/elicitation/complete":
		s.link.notifyClient(nil, m)
	}
}

// serveListen serves a modern client's subscriptions/listen from a legacy server's
// notifications, until it is cancelled. The listener outlives this session.
func (s *session) serveListen(c *call, done Done) {
	s.conn.Listen()
	s.link.serveListen(c, s.grant, done)
}

// serveListen keeps a listener, with the filter that grant gives it, until its request ends.
func (l *Link) serveListen(c *call, grant func(context.Context, *mcp.Listener) rawjson.Object, done Done) {
	ctx, end := context.WithCancel(c.ctx)
	defer end()
	defer context.AfterFunc(l.ctx, end)()

	listener := &mcp.Listener{Request: c.request, End: end, Send: func(m jsonrpc.Message) { l.notifyClient(c, m) }}
	granted := grant(ctx, listener)
	l.listeners.Add(listener)
	listener.Acknowledge(granted)

	<-ctx.Done()
	l.listeners.Remove(listener)
	l.unsubscribe(listener.URIs)
	done(mcp.EndOfListen(c.request.ID), context.Cause(c.ctx))
}

// grant narrows a listener's filter to what the server offers, subscribes to its
// resources, and returns the narrowed filter.
func (s *session) grant(ctx context.Context, listener *mcp.Listener) rawjson.Object {
	server, wanted := s.server.Load(), listener.Request.Body.Get("notifications").Object()
	listener.Lists = mcp.ListFilter(func(list mcp.List) bool {
		return wanted.Get(list.Filter).IsTrue() && (server.Offers(list.Capability, "listChanged") || s.link.fallback.answeredHandshake.Load() ||
			s.link.config.AnnouncesTools && list.Method == mcp.ListTools)
	})
	if !server.Offers("resources", "subscribe") {
		return listener.Lists
	}
	var granted []rawjson.Value
	uris := wanted.Get("resourceSubscriptions").Elements()
	for _, quoted := range uris[:min(len(uris), maxSubscriptions)] {
		uri, _ := quoted.Text()
		if _, err := s.link.Fetch(ctx, resourceRequest(mcp.Subscribe, uri)); err == nil {
			listener.URIs, granted = append(listener.URIs, uri), append(granted, quoted)
		}
	}
	if granted == nil {
		return listener.Lists
	}
	return listener.Lists.With("resourceSubscriptions", rawjson.Array(granted...))
}

// unsubscribe ends the subscriptions to those of the resources that no listener wants any more.
func (l *Link) unsubscribe(uris []string) {
	l.mu.Lock()
	s := l.current
	l.mu.Unlock()
	for _, uri := range uris {
		if slices.ContainsFunc(l.listeners.All(), func(other *mcp.Listener) bool { return slices.Contains(other.URIs, uri) }) {
			continue
		}
		request := resourceRequest(mcp.Unsubscribe, uri)
		l.settings.apply(request)
		if s != nil && s.era() == legacyEra {
			s.conn.Call(s.ctx, request, jsonrpc.Reply{Done: func(jsonrpc.Message, error) {}})
		}
	}
}
