package relay

import (
	"fmt"
	"sync"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// batch collects the answers to a batch, which go out as one array.
type batch struct {
	send func([]byte) error

	mu          sync.Mutex
	outstanding int
	answers     []rawjson.Value
	size        int
}

// expect announces one call of settle. It does nothing outside a batch.
func (b *batch) expect() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outstanding++
}

// settle adds an answer, or nil for a member that gets none.
func (b *batch) settle(id jsonrpc.ID, answer rawjson.Value) {
	b.mu.Lock()
	if answer != nil {
		if b.size+len(answer) > jsonrpc.MaxSize {
			answer = jsonrpc.NewFailure(id, fmt.Errorf("the request ran, but the batch's answers exceed %d MiB", jsonrpc.MaxSize>>20)).Raw
		}
		b.answers, b.size = append(b.answers, answer), b.size+len(answer)
	}
	b.outstanding--
	complete := b.outstanding == 0 && len(b.answers) > 0
	b.mu.Unlock()
	if complete {
		_ = b.send(rawjson.Array(b.answers...))
	}
}
