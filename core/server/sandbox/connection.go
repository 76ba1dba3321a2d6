package sandbox

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// connection is a connection to a confined server.
type connection struct {
	ports.Connection
	*Explainer
}

// WrapConnection wraps the connection to a confined server. The roots that its client
// announces are restricted to what the server was given, and an answer that the
// sandbox has affected gets a note that says so.
func WrapConnection(inner ports.Connection, e *Explainer) ports.Connection {
	return connection{inner, e}
}

// Send restricts the roots with which a legacy client answers the server.
func (c connection) Send(m jsonrpc.Message) {
	if roots := m.Body.Get("roots"); m.Kind == jsonrpc.Response && roots != nil {
		m = m.With("roots", c.restrictRoots(roots))
	}
	c.Connection.Send(m)
}

// Call restricts the roots that a modern client sends among its inputResponses, and explains the answer.
func (c connection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	if answers := request.Body.Get("inputResponses").Object(); answers != nil {
		for _, answer := range answers {
			if roots := answer.Value.Get("roots"); roots != nil {
				answers = answers.With(answer.Name(), answer.Value.Object().With("roots", c.restrictRoots(roots)).Value())
			}
		}
		request = request.With("inputResponses", answers.Value())
	}
	done, since := reply.Done, c.Refusals.Count()
	reply.Done = func(answer jsonrpc.Message, err error) {
		switch {
		case err == nil && request.Method == mcp.Initialize && answer.Failed && answer.Code() != jsonrpc.CodeUnknownMethod:
			err = c.explainFailedStart(answer, since)
		case err == nil:
			note, incomplete := c.explainAnswer(request, answer, since)
			answer = withNote(answer, request.Method, note, incomplete)
		case ctx.Err() == nil:
			err = c.explainExit(err)
		}
		done(answer, err)
	}
	c.Connection.Call(ctx, request, reply)
}

// withNote also makes an error of a tool's result that is incomplete, since Git reports success for a
// checkout that has left a file out, and a client may show only the structured part of a success.
func withNote(answer jsonrpc.Message, method, note string, incomplete bool) jsonrpc.Message {
	switch {
	case note == "":
	case answer.Failed:
		message, _ := answer.Body.Get("message").Text()
		return answer.With("message", rawjson.String(message+"\n"+note))
	case method == mcp.CallTool && (answer.Body.Get("content").IsArray() || incomplete && answer.Body.Get("structuredContent") != nil):
		if incomplete {
			answer = answer.With("isError", rawjson.Value("true"))
		}
		item := rawjson.Object{}.With("type", rawjson.String("text")).With("text", rawjson.String(note))
		return answer.With("content", rawjson.Array(append(answer.Body.Get("content").Elements(), item.Value())...))
	}
	return answer
}

// restrictRoots keeps a root that lies in something given, replaces one that holds
// given folders by those, and drops the others.
func (e *Explainer) restrictRoots(roots rawjson.Value) rawjson.Value {
	m := e.Host.view()
	var kept []rawjson.Value
	var folders []string
	add := func(name string) {
		if end := m.resolve(name); m.isFolder(end) && !slices.Contains(folders, end) {
			uri := url.URL{Scheme: "file", Path: name}
			kept = append(kept, rawjson.Object{}.With("uri", rawjson.String(uri.String())).With("name", rawjson.String(path.Base(name))).Value())
			folders = append(folders, end)
		}
	}
	for _, root := range roots.Elements() {
		uri, _ := root.Get("uri").Text()
		if scheme, _, found := strings.Cut(uri, "://"); found && !strings.EqualFold(scheme, "file") {
			kept = append(kept, root) // it names no file
			continue
		}
		end := m.resolve(m.asPath(uri, ""))
		given := slices.Concat(e.Layout.given, e.Layout.projects)
		if e.Layout.Rules.At(end).Visible() && slices.ContainsFunc(given, func(name string) bool { return Contains(m.resolve(name), end) }) {
			kept, folders = append(kept, root), append(folders, end)
			continue
		}
		for _, name := range given {
			if Contains(end, m.resolve(name)) {
				add(name)
			}
		}
	}
	if len(kept) > 0 { // without any, such a server keeps to its arguments
		for _, name := range e.Layout.added {
			add(name)
		}
	}
	return rawjson.Array(kept...)
}
