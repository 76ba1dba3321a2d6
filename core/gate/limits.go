package gate

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	pausedRule = "block a paused agent"
	rateRule   = "block a call past the agent's rate limit"
)

func (g *Gate) meter(v *view) *Meter { return cmp.Or(v.Meter, &g.ownMeter) }

func (g *Gate) pausedRefusal(v *view) error {
	return refusal(g.describe(agent.PausedError(v.Agent.Name)))
}

// refusePaused answers a ping and a handshake by itself, so that a client can connect and stay until the agent is resumed.
func (g *Gate) refusePaused(v *view, c *call, d *docket) {
	switch c.Message.Method {
	case mcp.Ping:
		c.Done(mcp.EmptyAnswer(c.Message))
	case mcp.Initialize, mcp.Discover:
		c.Done(g.link.AnswerHandshake(c.Message))
		if !g.resuming.Swap(true) {
			_ = g.background(g.announceResume) // a closed gate has nobody to tell
		}
	default:
		g.refuseQuietly(v, c, d, pausedRule, g.pausedRefusal(v))
	}
}

// announceResume has a client that was refused its lists ask for them again.
func (g *Gate) announceResume() {
	for g.tick() {
		if v, err := g.view(); err == nil && !v.Paused {
			g.resuming.Store(false)
			g.link.NotifyListChanges()
			return
		}
	}
}

// withinLimits counts a call that has just come in, or refuses it. Only what
// makes a server work counts, so that a client can always connect and list.
func (g *Gate) withinLimits(v *view, c *call, d *docket) bool {
	method := c.Message.Method
	if v.Agent.Limits == (agent.Limits{}) || method != mcp.CallTool && method != mcp.ReadResource && method != mcp.GetPrompt {
		return true
	}
	excess, ok := g.meter(v).Count(v.Agent.Limits, g.config.Now())
	if !ok {
		g.refuseQuietly(v, c, d, rateRule, tooFast(excess))
	}
	return ok
}

func tooFast(excess Excess) error {
	seconds := int64((excess.Wait + time.Second - 1) / time.Second)
	reason := fmt.Sprintf("this agent has reached its rate limit of %d per %s, so the call has not run: retry in %d s", excess.Calls, excess.Per, seconds)
	return &jsonrpc.Error{
		Code:    mcp.CodeRefused,
		Message: "refused by Toolgate: " + reason,
		Data:    rawjson.Object{}.With("reason", rawjson.String(reason)).With("retryAfterSeconds", strconv.AppendInt(nil, seconds, 10)).Value(),
	}
}

// refuseQuietly is for refusals that come in floods: one record stands for many.
func (g *Gate) refuseQuietly(v *view, c *call, d *docket, rule string, err error) {
	d.refused = append(d.refused, refused{c, err})
	count := g.meter(v).CountRefusal(rule, g.config.Now())
	if count == 0 {
		return
	}
	record := v.refusedMethod(c.Message.Method, rule)
	if record.Detail = fmt.Sprint(count, " refused"); c.Message.Method == mcp.CallTool {
		record.Method = ""
		record.Tool, _ = c.Message.Body.Get("name").Text()
	}
	d.records = append(d.records, record)
}
