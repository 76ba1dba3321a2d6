package mcp

import (
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxSchemas bounds what a server that keeps listing new names makes us remember.
const maxSchemas = 1 << 16

// Schemas remembers which arguments the listed tools and events want mirrored.
// The zero value is ready, and safe for concurrent use.
type Schemas struct {
	mu     sync.RWMutex
	params map[schemaKey][]MirroredParam
}

type schemaKey struct{ listing, name string }

// ParamsOf returns the mirrored arguments of the tool or event that a request names.
func (s *Schemas) ParamsOf(m jsonrpc.Message) []MirroredParam {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.params) == 0 {
		return nil
	}
	name, _ := mirroredName(m)
	return s.params[schemaKey{SchemaListing(m.Method), name}]
}

// Learn notes the schemas in a listing, and drops the entries whose annotations
// are invalid, as the protocol demands. Any other response comes back as it is.
func (s *Schemas) Learn(method string, response jsonrpc.Message, dropped func(name string, cause error)) jsonrpc.Message {
	member := listedSchemas(method)
	if member == "" || response.Failed {
		return response
	}
	entries := response.Body.Get(member).Elements()
	kept := slices.DeleteFunc(entries, func(entry rawjson.Value) bool {
		fields := entry.Object()
		name, _ := fields.Get("name").Text()
		params, err := MirroredParams(fields.Get("inputSchema"))
		s.set(schemaKey{method, name}, params)
		if err != nil {
			dropped(name, err)
		}
		return err != nil
	})
	if len(kept) == len(entries) {
		return response
	}
	return response.With(member, rawjson.Array(kept...))
}

func (s *Schemas) set(key schemaKey, params []MirroredParam) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(params) == 0 {
		delete(s.params, key)
		return
	}
	if s.params == nil || len(s.params) >= maxSchemas {
		s.params = map[schemaKey][]MirroredParam{}
	}
	s.params[key] = params
}
