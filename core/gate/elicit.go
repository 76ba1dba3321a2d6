package gate

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// maxShown is how many bytes of arguments a client's dialog shows.
	maxShown = 8 << 10
	// inputKey names our question in a round, and ownState opens its requestState.
	inputKey, ownState = "toolgate_approval", "toolgate-approval-"

	// The form has a field although the buttons would do, since some clients
	// accept an empty form without showing it.
	approvalForm = `{"type":"object","properties":{` +
		`"approve":{"type":"boolean","title":"Run this call","default":true},` +
		`"reason":{"type":"string","title":"If not, why (the model is told)"}}}`
)

// dialogs are the approvals that a legacy client is showing.
type dialogs struct {
	offered atomic.Bool // its initialize declared form elicitation
	open    sync.Map    // by card id
}

func (d *dialogs) note(initialize jsonrpc.Message) {
	d.offered.Store(hasForms(initialize.Body.Get("capabilities")))
}

func (g *Gate) elicits(request jsonrpc.Message) bool {
	if mcp.VersionOf(request) != "" {
		return hasForms(mcp.Meta(request).Get(mcp.MetaCapabilities))
	}
	return g.dialogs.offered.Load()
}

func hasForms(capabilities rawjson.Value) bool {
	modes := capabilities.Get("elicitation")
	return modes.IsObject() && (modes.Get("form") != nil || modes.Get("url") == nil)
}

// askInDialog asks a legacy client's user. The dialog outlasts the hold, so that
// a slow answer counts for the repeat, and closes when the card is settled elsewhere.
func (g *Gate) askInDialog(card approval.Card) {
	if _, shown := g.dialogs.open.LoadOrStore(card.ID, true); shown {
		return
	}
	_ = g.background(func() { // a closed gate has nobody to ask
		defer g.dialogs.open.Delete(card.ID)
		ctx, finish := context.WithCancel(g.life)
		defer finish()
		answers := make(chan rawjson.Object, 1)
		g.client.Ask(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Elicit, elicitation(card)), func(answer jsonrpc.Message, _ error) {
			answers <- answer.Body
			finish()
		})
		_ = g.config.Inbox.AwaitDecision(ctx, card.ID) // however the wait ends, so does the dialog
		select {
		case answer := <-answers:
			g.decide(card.ID, answer)
		default:
		}
	})
}

// askInRound asks a modern client's user. Its repeat brings the answer to resumeRound.
func (g *Gate) askInRound(c *call, card approval.Card) jsonrpc.Message {
	state := ownState + rand.Text()
	params := c.Message.Body
	g.repeats.expect(c, rawjson.String(state), round{card: card.ID, state: params.Get("requestState"), responses: params.Get("inputResponses")}, g.config.Now())
	question := mcp.InputRequest(mcp.Elicit, elicitation(card).With("mode", rawjson.String("form")))
	return mcp.InputRequired(c.Message.ID, rawjson.Object{}.With(inputKey, question), state)
}

// decide counts a user's answer, unless the dialog was only dismissed or another answer came first.
func (g *Gate) decide(card string, answer rawjson.Object) {
	action, form := answer.Get("action"), answer.Get("content")
	if !action.Is("accept") && !action.Is("decline") {
		return
	}
	reason, _ := form.Get("reason").Text()
	agreed := action.Is("accept") && (form.Get("approve").IsTrue() || form.Get("approve") == nil)
	_, _ = g.config.Inbox.Decide(g.life, card, approval.Decision{Approve: agreed, By: "the client's user", Reason: reason}) // the call hears the outcome from the card
}

func elicitation(card approval.Card) rawjson.Object {
	arguments := string(card.Arguments)
	if len(arguments) > maxShown {
		arguments = fmt.Sprintf("%s ... CUT SHORT: %d more bytes. See all with: toolgate approvals show %s", arguments[:maxShown], len(arguments)-maxShown, card.ID)
	}
	message := fmt.Sprintf("Toolgate: may agent %s call %s.%s?\nEffect: %s\nRule: %s\n",
		card.Agent, card.Server, plaintext.Line(card.Tool), card.Effect, plaintext.Line(card.Rule))
	if card.Note != "" {
		message += plaintext.Line(card.Note) + "\n"
	}
	message += "Arguments: " + plaintext.Line(arguments)
	return rawjson.Object{}.With("message", rawjson.String(message)).With("requestedSchema", rawjson.Value(approvalForm))
}
