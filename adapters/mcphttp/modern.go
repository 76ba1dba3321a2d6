package mcphttp

import (
	"net/http"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxSchemas bounds what a server that keeps listing new names makes us remember.
const maxSchemas = 1 << 16

// schemas remembers which arguments the listed tools and events want mirrored.
type schemas struct {
	mu     sync.RWMutex
	params map[schemaKey][]mcp.MirroredParam
}

type schemaKey struct{ listing, name string }

func (s *schemas) paramsOf(m jsonrpc.Message) []mcp.MirroredParam {
	name, _ := mcp.MirroredName(m)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.params[schemaKey{mcp.SchemaListing(m.Method), name}]
}

func (s *schemas) set(key schemaKey, params []mcp.MirroredParam) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(params) == 0 {
		delete(s.params, key)
		return
	}
	if s.params == nil || len(s.params) >= maxSchemas {
		s.params = map[schemaKey][]mcp.MirroredParam{}
	}
	s.params[key] = params
}

func (c *connection) modernPost(m jsonrpc.Message, version string) *exchange {
	header := c.header(acceptBoth, nil)
	header[versionHeader] = []string{version}
	for _, mirrored := range mcp.Mirror(m, c.schemas.paramsOf(m)) {
		header.Set(mirrored.Name, mirrored.Value)
	}
	return &exchange{method: http.MethodPost, url: c.url, header: header, body: m.Raw}
}

// callModern sends the request, and once more if the server finds fault with
// its mirrored headers and a new listing may put them right.
func (k *call) callModern() error {
	if known := k.modernVersion.Load(); known == nil || *known != k.version {
		k.modernVersion.Store(new(k.version))
	}
	listing := mcp.SchemaListing(k.request.Method)
	var mismatch jsonrpc.Message
	err := k.post(k.request, k.modernPost(k.request, k.version), func(response jsonrpc.Message) {
		if listing != "" && response.Code() == mcp.CodeHeaderMismatch {
			mismatch = response
			return
		}
		k.answer(k.learn(k.request.Method, response))
	})
	if !mismatch.Failed {
		return err
	}
	if err := k.list(listing); err != nil {
		k.Log.Warn().Err(err).Str("method", listing).Msg("could not list again after a header mismatch")
		k.answer(mismatch)
		return nil
	}
	return k.post(k.request, k.modernPost(k.request, k.version), k.answer)
}

func (k *call) list(method string) error {
	meta := mcp.Meta(k.request).Without("progressToken").Value()
	return mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		request := jsonrpc.NewRequest(jsonrpc.NewID(), method, params.With("_meta", meta))
		var page jsonrpc.Message
		err := k.post(request, k.modernPost(request, k.version), func(response jsonrpc.Message) { page = k.learn(method, response) })
		if err != nil {
			return nil, err
		}
		return page.Body, page.Err()
	})
}

// learn notes the schemas in a listing, and drops the entries whose annotations
// are invalid, as the protocol demands. Any other response comes back as it is.
func (c *connection) learn(method string, response jsonrpc.Message) jsonrpc.Message {
	member := mcp.ListedSchemas(method)
	if member == "" || response.Failed {
		return response
	}
	entries := response.Body.Get(member).Elements()
	kept := slices.DeleteFunc(entries, func(entry rawjson.Value) bool {
		fields := entry.Object()
		name, _ := fields.Get("name").Text()
		params, err := mcp.MirroredParams(fields.Get("inputSchema"))
		c.schemas.set(schemaKey{method, name}, params)
		if err != nil {
			c.Log.Warn().Err(err).Str("host", c.host).Str("name", name).Msg("left out of " + method)
		}
		return err != nil
	})
	if len(kept) == len(entries) {
		return response
	}
	return response.With(member, rawjson.Array(kept...))
}
