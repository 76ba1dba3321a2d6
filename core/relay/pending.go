package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// With this many requests or bytes unanswered, the client is not read further.
	maxPending      = 256
	maxPendingBytes = 2 * jsonrpc.MaxSize
	// stallPatience ends that wait with a refusal, because a cancellation, or an
	// answer that the server is waiting for, may be next in line.
	stallPatience = 10 * time.Second
)

var errIDInUse = &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "this id belongs to a request that has not been answered"}

var errFull = fmt.Errorf("%d requests or %d MiB of them are still unanswered; try again later", maxPending, maxPendingBytes>>20)

// request is a client's request until it is answered.
type request struct {
	id     jsonrpc.ID
	key    string
	method string
	size   int
	batch  *batch
	cancel context.CancelCauseFunc
}

// pending holds the unanswered requests. A request is added, then claimed by
// whoever answers it, then released once the answer is written.
type pending struct {
	released chan struct{} // has one reader at a time, and remembers one release

	mu           sync.Mutex
	unclaimed    map[string]*request
	count, bytes int
	stalled      bool // nothing has been released since a wait ran out
}

func newPending() *pending {
	return &pending{released: make(chan struct{}, 1), unclaimed: map[string]*request{}}
}

func (p *pending) add(r *request) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.unclaimed[r.key] != nil:
		return errIDInUse
	case p.count >= maxPending || p.bytes+r.size > maxPendingBytes:
		return errFull
	}
	p.unclaimed[r.key] = r
	p.count, p.bytes = p.count+1, p.bytes+r.size
	return nil
}

func (p *pending) addWhenRoom(ctx context.Context, r *request) error {
	for {
		if err := p.add(r); !errors.Is(err, errFull) || p.isStalled() {
			return err
		}
		select {
		case <-p.released:
		case <-time.After(stallPatience):
			p.markStalled()
		case <-ctx.Done():
			return errStopped
		}
	}
}

// markStalled does nothing while an answer is being written: then it is the
// client that is slow, and it only has to read.
func (p *pending) markStalled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = p.count == len(p.unclaimed)
}

func (p *pending) isStalled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stalled
}

func (p *pending) find(id jsonrpc.ID) *request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unclaimed[id.Key()]
}

// all returns the unclaimed requests with a method, or with any if it is "".
func (p *pending) all(method string) (requests []*request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.unclaimed {
		if method == "" || r.method == method {
			requests = append(requests, r)
		}
	}
	return requests
}

// claim reports true to one caller only.
func (p *pending) claim(r *request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unclaimed[r.key] != r {
		return false
	}
	delete(p.unclaimed, r.key)
	return true
}

func (p *pending) release(r *request) {
	p.mu.Lock()
	p.count, p.bytes, p.stalled = p.count-1, p.bytes-r.size, false
	p.mu.Unlock()
	select {
	case p.released <- struct{}{}:
	default:
	}
}

func (p *pending) awaitNone(ctx context.Context) {
	for !p.none() {
		select {
		case <-p.released:
		case <-ctx.Done():
			return
		}
	}
}

func (p *pending) none() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count == 0
}
