package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

// progressInterval keeps alive the clients that time out on silence.
const progressInterval = 5 * time.Second

var (
	errStillPending = errors.New("the approval is still pending")
	errAskInRound   = errors.New("the client's user is to be asked first")
)

// seekApproval has a call wait for a person, while other calls go on.
func (g *Gate) seekApproval(v *view, c *call, r ruling) {
	if err := g.background(func() { g.awaitApproval(v, c, r) }); err != nil {
		g.fail(c, err)
	}
}

func (g *Gate) awaitApproval(v *view, c *call, r ruling) {
	var (
		card approval.Card
		err  error
	)
	if g.config.Inbox != nil {
		card, err = g.hold(c, v.question(c, r))
	} else {
		err = g.consult(c, v.question(c, r))
	}
	if err == nil {
		c.approved, c.listed = true, nil
		g.admit(c) // the rules, or the tool, may have changed meanwhile
		return
	}
	if errors.Is(err, errAskInRound) {
		c.Done(g.askInRound(c, card))
		return
	}

	record := v.record(audit.ToolRefused, c, r.Decision)
	answer := jsonrpc.NewFailure(c.Message.ID, refusal(fmt.Sprintf("%s: %v", r.Rule, err)))
	switch {
	case c.Context.Err() != nil:
		record.Detail = "cancelled"
	case errors.Is(err, errStillPending):
		record.Detail, answer = "pending", pendingAnswer(c.Message, card)
	}
	_ = g.config.Audit.Append(record) // the call does not run either way
	g.answer(c, answer)
}

func (v *view) question(c *call, r ruling) approval.Call {
	return approval.Call{
		Server: v.Server.ID, Tool: c.tool, Effect: r.Effect, Rule: r.Rule, Grounds: r.grounds,
		Arguments: c.Message.Body.Get("arguments"), Note: r.note,
	}
}

// grounds digests why a call asks, and which server, as last set up, would run it.
func (v *view) grounds(rules []policy.Rule) string {
	parts := []string{v.Server.Updated.UTC().String()}
	for _, rule := range rules {
		parts = append(parts, fmt.Sprintf("%s %q", rule, rule.When))
	}
	slices.Sort(parts)
	return string(pin.Sum(fmt.Appendf(nil, "%q", parts)))
}

// consult puts a call to the embedder, for as long as somebody waits for the answer.
func (g *Gate) consult(c *call, question approval.Call) error {
	if g.config.Approve == nil {
		return errors.New("it needs an approval, and there is nobody to ask")
	}
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	defer context.AfterFunc(g.patience, cancel)()
	question.Arguments = bytes.Clone(question.Arguments) // what was judged is what runs
	approved, err := g.config.Approve(ctx, question)
	if err == nil && !approved {
		err = errors.New("the approver said no")
	}
	return err
}

// hold waits for as long as a client can be expected to. It returns the card that it last waited on.
func (g *Gate) hold(c *call, question approval.Call) (card approval.Card, err error) {
	ctx, stop := context.WithCancelCause(c.Context)
	defer stop(nil)
	stopReports := func() {}
	defer func() { stopReports() }()

	// The clock starts once there is a card, so that even the shortest hold leaves one.
	err = g.config.Inbox.Await(ctx, question, func(waitingOn approval.Card) {
		first := card.ID == ""
		card = waitingOn
		switch asks := g.config.AskClient && !c.asked && g.elicits(c.Message); {
		case asks && mcp.VersionOf(c.Message) != "":
			stop(errAskInRound)
			return
		case asks:
			g.askInDialog(card)
		}
		if first {
			stopReports = g.report(ctx, c, card, stop)
		}
	})
	return card, err
}

// report sends progress, if the request asked for it, and calls giveUp when the
// hold is over. After stop has returned it sends nothing more.
func (g *Gate) report(ctx context.Context, c *call, card approval.Card, giveUp context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		over := time.After(g.config.Hold)
		for count := 1; ; count++ {
			if token := mcp.Meta(c.Message).Get("progressToken"); token != nil {
				cmp.Or(c.Stream, g.client).Notify(waitingProgress(token, count, card))
			}
			select {
			case <-time.After(progressInterval):
				continue
			case <-over:
			case <-c.Disconnected:
			case <-g.patience.Done():
			case <-ctx.Done():
				return
			}
			giveUp(errStillPending)
			return
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// waitingProgress counts in thousandths, to stay below what the server reports later.
func waitingProgress(token rawjson.Value, count int, card approval.Card) jsonrpc.Message {
	return jsonrpc.NewNotification(mcp.Progress, rawjson.Object{}.
		With("progressToken", token).
		With("progress", strconv.AppendFloat(nil, float64(count)/1000, 'f', -1, 64)).
		With("message", rawjson.String("Waiting for a person's approval: toolgate approvals approve "+card.ID)))
}

func pendingAnswer(request jsonrpc.Message, card approval.Card) jsonrpc.Message {
	text := "This call has not run: a person's approval is pending (card " + card.ID + "). " +
		"Tell the user, and repeat the same call with exactly the same arguments to go on waiting. " +
		"It runs only when it is repeated after the approval."
	block := rawjson.Object{}.With("type", rawjson.String("text")).With("text", rawjson.String(text))
	return mcp.Answer(request, rawjson.Object{}.With("content", rawjson.Array(block.Value())).With("isError", rawjson.Value("true")))
}
