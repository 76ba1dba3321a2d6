package notify

import (
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxNameInText is how many bytes of a tool's or an event's name a notice's text quotes.
const maxNameInText = 80

// body is a Standard Webhooks payload that is also a Slack message.
type body struct {
	Type      approval.NoticeType `json:"type"`
	Timestamp time.Time           `json:"timestamp"`
	Data      approval.Notice     `json:"data"`

	// URL is the dashboard's page for the notice.
	URL    string `json:"url,omitzero"`
	Text   string `json:"text"`
	Markup bool   `json:"mrkdwn"`
}

func encode(notice approval.Notice, publicURL string, now time.Time) []byte {
	text, command, page := describe(notice)
	b := body{Type: notice.Type, Timestamp: now.UTC(), Data: notice, Text: text + command}
	if publicURL != "" && page != "" {
		b.URL, b.Text = publicURL+page, text+" Open "+publicURL+page
	}
	return rawjson.Encode(b)
}

// describe returns what happened, and two ways to act on it: a command, and a page of the dashboard.
func describe(n approval.Notice) (text, command, page string) {
	switch n.Type {
	case approval.CardOpened:
		return fmt.Sprintf("Toolgate: agent %s asks to call %s on %s (%s).", n.Agent, escapeName(n.Tool), n.Server, n.Effect),
			" See it with: toolgate approvals show " + n.Card, "/approvals/" + n.Card
	case approval.SignInNeeded:
		return fmt.Sprintf("Toolgate: server %s of agent %s needs a new sign-in.", n.Server, n.Agent),
			fmt.Sprintf(" Run: toolgate connect %s --agent %s", n.Server, n.Agent), "/servers/" + n.Agent + "/" + n.Server
	case approval.ProjectEntryChanged:
		return fmt.Sprintf("Toolgate: the project's entry for server %s of agent %s is no longer the one that you accepted, which keeps running.", n.Server, n.Agent),
			" See the change and decide with: toolgate setup --agent " + n.Agent, "/"
	case approval.RuleFired:
		return fmt.Sprintf("Toolgate: rule %s matched the event %s from server %s of agent %s.", n.Rule, escapeName(n.Event), n.Server, n.Agent),
			" See it with: toolgate autopilot log " + n.Rule, "/autopilot/work?rule=" + n.Rule
	case approval.ResponsibilityPaused:
		return fmt.Sprintf("Toolgate: responsibility %s of agent %s is paused, because its runs keep failing.", n.Responsibility, n.Agent),
			" See why with: toolgate responsibility log " + n.Responsibility, "/autopilot/work?responsibility=" + n.Responsibility
	default:
		return "Toolgate: this is a test. Requests for approval will be announced here.", "", ""
	}
}

// escapeName keeps a name that an agent or a server chose from becoming a mention, markup or a link.
// Chat programs make links even of bare host names.
func escapeName(name string) string {
	var out strings.Builder
	for _, c := range name {
		switch {
		case out.Len() >= maxNameInText:
			return out.String() + "…"
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '_', c == '-':
			out.WriteRune(c)
		case c == '.':
			out.WriteString("[.]")
		default:
			out.WriteByte('?')
		}
	}
	return out.String()
}
