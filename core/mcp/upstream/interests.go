package upstream

import (
	"maps"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxSubscriptions bounds the resources that are watched across sessions or eras.
const maxSubscriptions = 1024

// interests is what the client has asked to be told, which outlasts a session.
type interests struct {
	mu       sync.Mutex
	logLevel rawjson.Value
	uris     map[string]bool
}

// note returns done, made to remember the request if it succeeds and is such a wish.
func (in *interests) note(request jsonrpc.Message, done Done) Done {
	if request.Method != mcp.SetLogLevel && request.Method != mcp.Subscribe && request.Method != mcp.Unsubscribe {
		return done
	}
	return func(answer jsonrpc.Message, err error) {
		if err == nil && !answer.Failed {
			in.apply(request)
		}
		done(answer, err)
	}
}

func (in *interests) apply(request jsonrpc.Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch uri, _ := request.Body.Get("uri").Text(); {
	case request.Method == mcp.SetLogLevel:
		in.logLevel = request.Body.Get("level")
	case request.Method == mcp.Unsubscribe:
		delete(in.uris, uri)
	case in.uris == nil:
		in.uris = map[string]bool{uri: true}
	case len(in.uris) < maxSubscriptions:
		in.uris[uri] = true
	}
}

func (in *interests) level() rawjson.Value {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.logLevel
}

func (in *interests) resources() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Sorted(maps.Keys(in.uris))
}

// requests returns what tells a new legacy session of these interests.
func (in *interests) requests() (requests []jsonrpc.Message) {
	if level := in.level(); level != nil {
		requests = append(requests, levelRequest(level))
	}
	for _, uri := range in.resources() {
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
