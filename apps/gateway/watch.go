package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

// afterSurprise is how long keys are thrown away after a card has left by itself,
// since the person may have been about to answer it.
const afterSurprise = time.Second

func watchCards(c *cli.Context, h *home.Home) error {
	console.Tell(c, "Waiting for calls that need approval. Ctrl-C ends.")
	keys, ctx := openKeyboard(c.Context)
	if keys != nil {
		defer keys.restore()
	}
	for card, err := range h.Inbox.Follow(ctx, h.NamedAgent) {
		if err == nil && keys == nil {
			console.Print(c, describeCard(card)+"\n")
		} else if err == nil {
			err = askAboutCard(ctx, keys, h.Inbox, card)
		}
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func askAboutCard(ctx context.Context, keys *keyboard, in *inbox.Inbox, card approval.Card) error {
	asking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		err := in.AwaitDecision(asking, card.ID)
		if err == nil {
			err = approval.ErrSettled
		}
		stop(err)
	}()

	question, choices := "\n"+describeCard(card)+"\n", "y, y 1h, n, n REASON, s to skip"
	if card.Note != "" {
		choices = "y, n, n REASON, s to skip"
	}
	for {
		answer, err := keys.ask(asking, question, fmt.Sprintf("Approve %s? [%s] ", card.ID, choices))
		if errors.Is(err, approval.ErrSettled) {
			keys.say(describeEnd(ctx, in, card.ID) + "\n")
			keys.drain(ctx, afterSurprise)
			return nil
		}
		if err != nil || strings.EqualFold(answer, "s") {
			return err
		}
		decision, err := parseAnswer(answer)
		if err == nil {
			_, err = in.Decide(ctx, card.ID, decision)
		}
		if err == nil {
			keys.say(describeDecision(card, decision) + "\n")
			return nil
		}
		question = "Not decided: " + plaintext.Line(err.Error()) + "\n"
	}
}

func parseAnswer(answer string) (decision approval.Decision, err error) {
	word, rest, _ := strings.Cut(answer, " ")
	decision.By = person()
	switch strings.ToLower(word) {
	case "y", "yes":
		if decision.Approve = true; rest != "" {
			decision.For, err = parseSpan(rest)
		}
	case "n", "no":
		decision.Reason = strings.TrimSpace(rest)
	default:
		err = errors.New("answer y to approve, n to deny or s to skip")
	}
	return decision, err
}

func describeEnd(ctx context.Context, in *inbox.Inbox, id string) string {
	switch card, err := in.Card(ctx, id); {
	case err != nil:
		return id + " is no longer pending."
	case card.State == approval.Expired:
		return id + " has expired."
	case card.State == approval.Denied:
		return id + " was denied elsewhere, by " + plaintext.Line(card.By) + "."
	default:
		return id + " was approved elsewhere, by " + plaintext.Line(card.By) + "."
	}
}
