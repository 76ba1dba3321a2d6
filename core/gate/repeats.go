package gate

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// roundLife is how long a client has to come back with its input.
	roundLife = 15 * time.Minute
	// maxRepeats bounds the rounds that are remembered. A forgotten one is asked about again.
	maxRepeats = 1024
)

// repeats remembers the input_required answers whose repeat means something to
// the gate. Each counts once, for the same tool, arguments and requestState.
type repeats struct {
	mu   sync.Mutex
	open map[roundKey]round
}

type roundKey struct{ call, state string }

type round struct {
	until time.Time
	// approved is set for the server's round in a call that a person agreed to.
	approved bool
	// card is set for our own round, which stands in front of these.
	card             string
	state, responses rawjson.Value
}

func keyOf(c *call, state rawjson.Value) roundKey {
	same := approval.Call{Tool: c.tool, Arguments: c.Message.Body.Get("arguments")}
	return roundKey{call: same.Fingerprint(), state: jsonrpc.ID(state).Key()}
}

func (r *repeats) expect(c *call, state rawjson.Value, next round, now time.Time) {
	key := keyOf(c, state)
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.open, func(_ roundKey, old round) bool { return now.After(old.until) })
	if r.open == nil || len(r.open) >= maxRepeats {
		r.open = map[roundKey]round{}
	}
	next.until = now.Add(roundLife)
	r.open[key] = next
}

func (r *repeats) take(c *call, now time.Time) (round, bool) {
	key := keyOf(c, c.Message.Body.Get("requestState"))
	r.mu.Lock()
	defer r.mu.Unlock()
	found, ok := r.open[key]
	delete(r.open, key)
	return found, ok && !now.After(found.until)
}

// resumeRound picks up what an earlier round of c left.
func (g *Gate) resumeRound(c *call) {
	params := c.Message.Body
	state, responses := params.Get("requestState"), params.Get("inputResponses")
	if c.approved || state == nil && responses == nil {
		return
	}
	earlier, expected := g.repeats.take(c, g.config.Now())
	if text, _ := state.Text(); !strings.HasPrefix(text, ownState) {
		c.approved = expected && earlier.approved
		return
	}
	// Our own round is no business of the server's. If it has been forgotten, the question is put again.
	c.Message = c.Message.WithBody(params.With("requestState", earlier.state).With("inputResponses", earlier.responses))
	c.forward, c.asked = c.Message, expected
	if expected {
		g.decide(earlier.card, responses.Get(inputKey).Object())
	}
}
