package upstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// inputCapabilities maps each request that a server may make of a client to
// the capability that permits it.
var inputCapabilities = map[string]string{mcp.Elicit: "elicitation", mcp.Sample: "sampling", mcp.ListRoots: "roots"}

// envelope holds a request's era and its _meta.
type envelope struct {
	modern bool
	meta   rawjson.Object
}

func envelopeOf(request jsonrpc.Message) envelope {
	meta := mcp.Meta(request)
	modern := meta.Get(mcp.MetaVersion) != nil && request.Method != mcp.Initialize || request.Method == mcp.Discover
	return envelope{modern: modern, meta: meta}
}

func (e envelope) capabilities() rawjson.Object { return e.meta.Get(mcp.MetaCapabilities).Object() }

// clientInfo is what the client has said about itself. The zero value stands for a client that
// has said nothing, and so has no capabilities.
type clientInfo struct {
	initialize     jsonrpc.Message // set only for a legacy client
	capabilities   rawjson.Object
	implementation rawjson.Value
}

// updatedBy returns the client's information with what the request c adds to it. A modern
// client keeps the capabilities of its earlier requests.
func (info clientInfo) updatedBy(c *call) clientInfo {
	switch {
	case c.request.Method == mcp.Initialize:
		params := c.request.Body
		return clientInfo{initialize: c.request, capabilities: params.Get("capabilities").Object(), implementation: params.Get("clientInfo")}
	case c.modern:
		capabilities := c.capabilities()
		for _, earlier := range info.capabilities {
			if capabilities.Get(earlier.Name()) == nil {
				capabilities = capabilities.With(earlier.Name(), earlier.Value)
			}
		}
		return clientInfo{capabilities: capabilities, implementation: c.meta.Get(mcp.MetaClient)}
	}
	return info
}

func (info clientInfo) sentInitialize() bool { return info.initialize.Raw != nil }

// lacks reports whether capabilities permit a kind of server request that the client had not declared.
func (info clientInfo) lacks(capabilities rawjson.Object) bool {
	if len(capabilities) == 0 {
		return false
	}
	for _, name := range inputCapabilities {
		if capabilities.Get(name) != nil && info.capabilities.Get(name) == nil {
			return true
		}
	}
	return false
}

// initializeRequest returns an initialize that opens a legacy session on the client's behalf.
func (info clientInfo) initializeRequest() jsonrpc.Message {
	if info.sentInitialize() {
		return info.initialize.WithID(jsonrpc.NewID())
	}
	capabilities := withoutTasks(info.capabilities)
	if capabilities.Get("roots") != nil {
		capabilities = capabilities.With("roots", rawjson.Value(`{"listChanged":true}`)) // see rounds.awaitRoots
	}
	return mcp.NewInitialize(capabilities, info.implementation)
}

// modernMeta returns meta with what a modern server needs to know about the client.
func (info clientInfo) modernMeta(meta rawjson.Object, version string) rawjson.Object {
	return meta.With(mcp.MetaVersion, rawjson.String(version)).
		With(mcp.MetaCapabilities, withoutTasks(info.capabilities).Value()).
		With(mcp.MetaClient, mcp.OrToolgate(info.implementation))
}

// withoutTasks removes both designs of tasks from a client's or a server's capabilities.
func withoutTasks(capabilities rawjson.Object) rawjson.Object {
	if extensions := capabilities.Get("extensions").Object(); extensions != nil {
		capabilities = capabilities.With("extensions", extensions.Without("io.modelcontextprotocol/tasks").Value())
	}
	return capabilities.Without("tasks")
}

// rememberClient stores what a client's initialize says about it.
func (l *Link) rememberClient(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.client = l.client.updatedBy(c)
}

func (l *Link) currentClient() clientInfo {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.client
}

// maxSubscriptions bounds the resource subscriptions that are restored in a new session or
// translated between eras.
const maxSubscriptions = 1024

// clientSettings holds the log level and the resource subscriptions that the client has set,
// so that a new session can be given them again.
type clientSettings struct {
	mu       sync.Mutex
	logLevel rawjson.Value
	uris     map[string]bool
}

// recordOnSuccess wraps done so that a request which changes a setting is remembered once it succeeds.
func (cs *clientSettings) recordOnSuccess(request jsonrpc.Message, done Done) Done {
	if request.Method != mcp.SetLogLevel && request.Method != mcp.Subscribe && request.Method != mcp.Unsubscribe {
		return done
	}
	return func(answer jsonrpc.Message, err error) {
		if err == nil && !answer.Failed {
			cs.apply(request)
		}
		done(answer, err)
	}
}

func (cs *clientSettings) apply(request jsonrpc.Message) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch uri, _ := request.Body.Get("uri").Text(); {
	case request.Method == mcp.SetLogLevel:
		cs.logLevel = request.Body.Get("level")
	case request.Method == mcp.Unsubscribe:
		delete(cs.uris, uri)
	case cs.uris == nil:
		cs.uris = map[string]bool{uri: true}
	case len(cs.uris) < maxSubscriptions:
		cs.uris[uri] = true
	}
}

func (cs *clientSettings) level() rawjson.Value {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.logLevel
}

func (cs *clientSettings) resources() []string {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Sorted(maps.Keys(cs.uris))
}

// requests returns the requests that restore the settings in a new legacy session.
func (cs *clientSettings) requests() (requests []jsonrpc.Message) {
	if level := cs.level(); level != nil {
		requests = append(requests, levelRequest(level))
	}
	for _, uri := range cs.resources() {
		requests = append(requests, resourceRequest(mcp.Subscribe, uri))
	}
	return requests
}

func levelRequest(level rawjson.Value) jsonrpc.Message {
	return jsonrpc.NewRequest(jsonrpc.NewID(), mcp.SetLogLevel, rawjson.Object{}.With("level", level))
}

func resourceRequest(method, uri string) jsonrpc.Message {
	return jsonrpc.NewRequest(jsonrpc.NewID(), method, rawjson.Object{}.With("uri", rawjson.String(uri)))
}

// Client receives the server's notifications and requests. Its methods may block.
type Client interface {
	Notify(m jsonrpc.Message)
	// Ask sends a request to the client and calls done exactly once. When ctx ends, the
	// request is cancelled.
	Ask(ctx context.Context, request jsonrpc.Message, done Done)
}

// NoClient is the [Client] for a caller that only sends requests of its own.
type NoClient struct{}

// Notify drops the notification.
func (NoClient) Notify(jsonrpc.Message) {}

// Ask answers a ping and refuses all else.
func (NoClient) Ask(_ context.Context, request jsonrpc.Message, done Done) {
	if request.Method == mcp.Ping {
		done(mcp.EmptyAnswer(request), nil)
		return
	}
	done(jsonrpc.Message{}, errors.New("there is no client to ask"))
}
