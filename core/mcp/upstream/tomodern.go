package upstream

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
)

const (
	// maxRounds ends a request whose server never stops asking for input.
	maxRounds = 100
	// emptyRoundDelay spaces rounds that ask for no input, which a server uses to shed load.
	emptyRoundDelay = 50 * time.Millisecond
)

// sendToModern translates a legacy client's request for a modern server.
func (s *session) sendToModern(c *call, done Done) {
	switch c.request.Method {
	case mcp.Ping, mcp.SetLogLevel:
		s.link.settings.recordOnSuccess(c.request, done)(mcp.EmptyAnswer(c.request), nil)
		return
	case mcp.Subscribe, mcp.Unsubscribe:
		go s.watchResource(c.request, s.link.settings.recordOnSuccess(c.request, done))
		return
	}
	meta := s.modernMeta(c.meta).With(mcp.MetaLogLevel, s.link.settings.level())
	request := c.request.WithBody(c.request.Body.Without("task").With("_meta", meta.Value()))
	s.sendFirst(c.ctx, c, request, nil, func(answer jsonrpc.Message, err error) {
		if err != nil || !mcp.NeedsInput(answer) {
			done(legacyAnswer(request, answer, err))
			return
		}
		go func() {
			answer, err := s.runRounds(c, request, answer)
			done(legacyAnswer(request, answer, err))
		}()
	})
}

func (s *session) modernMeta(meta rawjson.Object) rawjson.Object {
	return s.link.currentClient().modernMeta(meta, s.server.Load().version)
}

// runRounds sends each round's input requests to the client as ordinary requests, and repeats
// the request with the responses until it is complete.
func (s *session) runRounds(c *call, request, answer jsonrpc.Message) (jsonrpc.Message, error) {
	for range maxRounds {
		responses, err := s.collectInput(c, answer.Body.Get("inputRequests").Object())
		if err != nil {
			return jsonrpc.Message{}, err
		}
		params := request.Body.With("inputResponses", responses).With("requestState", answer.Body.Get("requestState"))
		answer, err = s.fetch(c.ctx, jsonrpc.NewRequest(jsonrpc.NewID(), request.Method, params))
		if err != nil || !mcp.NeedsInput(answer) {
			return answer, err
		}
	}
	return jsonrpc.Message{}, fmt.Errorf("the server still asks for input after %d rounds", maxRounds)
}

// collectInput gets the client's responses to one round. It asks for one at a time, since a
// person may have to answer.
func (s *session) collectInput(c *call, requests rawjson.Object) (rawjson.Value, error) {
	if len(requests) == 0 {
		retry.Sleep(c.ctx, emptyRoundDelay)
		return nil, nil
	}
	if len(requests) > maxServerRequests {
		return nil, errors.New(tooManyServerRequests)
	}
	var responses rawjson.Object
	for _, member := range requests {
		method, _ := member.Value.Get("method").Text()
		capability, known := inputCapabilities[method]
		if !known || s.link.currentClient().capabilities.Get(capability) == nil {
			return nil, fmt.Errorf("the server needs %.100q, which this client does not offer", method)
		}
		params := member.Value.Get("params").Object()
		if params.Get("mode").Is("url") && params.Get("elicitationId") == nil {
			params = params.With("elicitationId", rawjson.String(rand.Text())) // required in the legacy era only
		}
		response, err := await(func(done Done) {
			s.link.clientOf(c).Ask(c.ctx, jsonrpc.NewRequest(jsonrpc.NewID(), method, params), done)
		})
		if err != nil {
			return nil, fmt.Errorf("the client did not answer the server's %s: %w", method, err)
		}
		responses = responses.With(member.Name(), response.Body.Value())
	}
	return responses.Value(), nil
}

// legacyAnswer changes what a legacy client would reject in a modern response. Fields that it
// merely does not know are left in, since removing them would cost a copy.
func legacyAnswer(request, answer jsonrpc.Message, err error) (jsonrpc.Message, error) {
	if err != nil {
		return jsonrpc.Message{}, err
	}
	answer = answer.WithID(request.ID)
	kind, structured := answer.Body.Get("resultType"), answer.Body.Get("structuredContent")
	switch {
	case answer.Failed:
	case kind != nil && !kind.Is("complete"):
		return jsonrpc.Message{}, errors.New("the server answered with a kind of result that this client cannot take")
	case request.Method == mcp.CallTool && structured != nil && !structured.IsObject():
		answer = answer.With("structuredContent", rawjson.Object{}.With("result", structured).Value())
	case request.Method == mcp.ListTools:
		answer = withObjectSchemasOnly(answer)
	}
	return answer, nil
}

// withObjectSchemasOnly drops the output schemas for which a legacy client would reject the whole list.
func withObjectSchemasOnly(listing jsonrpc.Message) jsonrpc.Message {
	tools, changed := listing.Body.Get("tools").Elements(), false
	for i, tool := range tools {
		members := tool.Object()
		if schema := members.Get("outputSchema"); schema != nil && !schema.Get("type").Is("object") {
			tools[i], changed = members.Without("outputSchema").Value(), true
		}
	}
	if !changed {
		return listing
	}
	return listing.With("tools", rawjson.Array(tools...))
}

// receiveFromModern passes a modern server's notification to a legacy client.
func (s *session) receiveFromModern(m jsonrpc.Message, c *call) {
	switch subscription := mcp.SubscriptionOf(m); {
	case m.Method == mcp.Acknowledged:
		if listen := s.watches.listens.Get(subscription.Key()); listen != nil {
			listen.acknowledged.Store(true)
			listen.onAcknowledged()
		}
	case m.Method == mcp.Cancelled:
		key, _ := mcp.ParseCancellation(m)
		if listen := s.watches.listens.Get(key); listen != nil {
			listen.cancel()
		}
	case subscription != nil:
		s.link.notifyClient(c, mcp.WithSubscription(m, nil))
	default:
		s.link.notifyClient(c, m)
	}
}
