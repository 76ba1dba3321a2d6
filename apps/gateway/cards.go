package gateway

import (
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

// maxGlance is how many bytes of arguments fit in a row of the list.
const maxGlance = 100

// describeCard names the call again at the end, since long arguments push the
// beginning off the screen.
func describeCard(card approval.Card) string {
	var out strings.Builder
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%-10s %s\n", name+":", plaintext.Line(value))
		}
	}
	field("Card", card.ID)
	field("Agent", card.Agent)
	field("Server", card.Server)
	field("Tool", card.Tool)
	field("Effect", card.Effect.String())
	field("Rule", card.Rule)
	field("Asked", localTime(card.Created))
	out.WriteString("Arguments: " + plaintext.JSON(card.Arguments) + "\n")
	field("Note", card.Note)
	field("By", card.By)
	field("Reason", card.Reason)
	fmt.Fprintf(&out, "The call of %s is %s", callOf(card), card.State)
	if card.State == approval.Pending || card.State == approval.Approved {
		out.WriteString(", and expires in " + span(time.Until(card.Expires)))
	}
	return out.String() + "."
}

func describeDecision(card approval.Card, decision approval.Decision) string {
	switch {
	case !decision.Approve:
		return fmt.Sprintf("Denied %s: %s.", card.ID, callOf(card))
	case decision.For > 0:
		return fmt.Sprintf("Approved %s: %s, and its further calls under that rule for %s. `toolgate approvals revoke %[1]s` ends that.", card.ID, callOf(card), span(decision.For))
	}
	return fmt.Sprintf("Approved %s: %s, once.", card.ID, callOf(card))
}

func callOf(card approval.Card) string {
	return plaintext.Line(card.Server+"."+card.Tool) + " by agent " + card.Agent
}

// glance gives the arguments whole or not at all: nobody should decide on their beginning.
func glance(card approval.Card) string {
	arguments := card.Arguments.Canonical()
	if len(arguments) > maxGlance || card.Note != "" {
		return fmt.Sprintf("(%d bytes: see `toolgate approvals show %s`)", len(card.Arguments), card.ID)
	}
	return string(arguments)
}
