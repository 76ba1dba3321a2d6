package mcp

import (
	"maps"
	"slices"
	"sync"
)

// Inflight is a table of requests that have not been answered yet. Several
// goroutines may race to end a request, by an answer, a cancellation or a
// shutdown: [Inflight.Remove] picks the one that may, so that it ends exactly once.
//
// The key is usually [jsonrpc.ID.Key]. The zero value is an empty table, and is
// safe for concurrent use.
type Inflight[Key comparable, Request any] struct {
	mu       sync.Mutex
	requests map[Key]*Request
}

// Add enters a request, or reports false if another has its key.
func (t *Inflight[Key, Request]) Add(key Key, request *Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.requests[key] != nil {
		return false
	}
	if t.requests == nil {
		t.requests = map[Key]*Request{}
	}
	t.requests[key] = request
	return true
}

// Get returns the request that has this key, or nil.
func (t *Inflight[Key, Request]) Get(key Key) *Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.requests[key]
}

// Remove takes a request out, and reports true to only one caller. It leaves
// alone a later request that has reused the key.
func (t *Inflight[Key, Request]) Remove(key Key, request *Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.requests[key] != request {
		return false
	}
	delete(t.requests, key)
	return true
}

// Take removes and returns the request that has this key, or returns nil.
func (t *Inflight[Key, Request]) Take(key Key) *Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	request := t.requests[key]
	delete(t.requests, key)
	return request
}

// All returns the requests in no particular order.
func (t *Inflight[Key, Request]) All() []*Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.requests))
}

// Len returns the number of requests.
func (t *Inflight[Key, Request]) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.requests)
}
