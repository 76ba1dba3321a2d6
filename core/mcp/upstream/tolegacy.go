package upstream

import (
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
		done(s.greeting.Load().answerDiscover(request), nil)
	case request.Method == mcp.Listen:
		go s.listen(c, done)
	case request.Body.Get("requestState") != nil:
		s.rounds.resume(c, done)
	case declined(request.Body.Get("inputResponses").Object()):
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the server needs a step in the browser, which was declined"})
	case c.meta.Get(mcp.MetaLogLevel) != nil && s.link.interests.level() == nil && s.greeting.Load().offers("logging"):
		// A session has one level and each request its own, so we take all and filter.
		everything := levelRequest(rawjson.String("debug"))
		s.conn.Call(c.ctx, everything, jsonrpc.Reply{Done: func(jsonrpc.Message, error) {
			s.link.interests.apply(everything)
			go s.rounds.start(c, done)
		}})
	default:
		s.rounds.start(c, done)
	}
}

// legacyRequest gives the request an id of its own, since the client may use
// its id again while the request waits for input.
func legacyRequest(c *call) jsonrpc.Message {
	params := c.request.Body.Without("_meta", "inputResponses")
	if meta := c.meta.Without(mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClient, mcp.MetaLogLevel); len(meta) > 0 {
		params = params.With("_meta", meta.Value())
	}
	return jsonrpc.NewRequest(jsonrpc.NewID(), c.request.Method, params)
}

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

// urlRequests turns "visit these addresses, then try again" into a round. It
// has no state: the repeat is sent as a new request, as the server asked.
func urlRequests(refusal jsonrpc.Message) (requests rawjson.Object) {
	elicitations := refusal.Body.Get("data").Get("elicitations").Elements()
	for i, params := range elicitations[:min(len(elicitations), maxQuestions)] {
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

// receiveFromLegacy finds a modern form for a legacy server's message, if it has one.
func (s *session) receiveFromLegacy(m jsonrpc.Message, from *flight) {
	switch {
	case m.Kind == jsonrpc.Request && m.Method == mcp.Ping:
		s.respond(mcp.EmptyAnswer(m))
	case m.Kind == jsonrpc.Request:
		s.rounds.ask(m, from)
	case m.Method == mcp.Cancelled:
		s.rounds.withdraw(jsonrpc.ID(m.Body.Get("requestId")))
	case m.Method == mcp.Progress:
		if c := s.rounds.reportedOn(m.Body.Get("progressToken")); c != nil {
			s.link.tell(c, m.With("progressToken", c.meta.Get("progressToken")))
		}
	case m.Method == mcp.LogMessage:
		if c := s.rounds.wantingLog(m.Body.Get("level"), from); c != nil {
			s.link.tell(c, m)
		}
	case m.Method == mcp.ResourceUpdated || mcp.FilterOf(m.Method) != "":
		for _, c := range s.link.listeners.wanting(m) {
			s.link.tell(c, onSubscription(c.request.ID, m))
		}
	case m.Method != mcp.TaskStatus && m.Method != "notifications/elicitation/complete":
		s.link.tell(nil, m)
	}
}
