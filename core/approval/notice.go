package approval

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"time"

	"github.com/toolgate/toolgate/core/store/secret"
)

// NoticeType says what a notice is about.
type NoticeType string

// These are the types of notice.
const (
	CardOpened   NoticeType = "approval.requested"
	SignInNeeded NoticeType = "connection.needs_sign_in"
	Test         NoticeType = "webhook.test"

	ProjectEntryChanged NoticeType = "project.entry_changed"

	RuleFired            NoticeType = "autopilot.rule_fired"
	ResponsibilityPaused NoticeType = "autopilot.responsibility_paused"
)

// Notice tells people that something waits for them. It leaves the machine, so
// it has no place for arguments, or for an event's data or id.
type Notice struct {
	Type    NoticeType `json:"-"`
	Card    string     `json:"id,omitzero"`
	Agent   string     `json:"agent,omitzero"`
	Server  string     `json:"server,omitzero"`
	Tool    string     `json:"tool,omitzero"`
	Effect  string     `json:"effect,omitzero"`
	Expires time.Time  `json:"expires,omitzero"`

	Rule           string `json:"rule,omitzero"`
	Responsibility string `json:"responsibility,omitzero"`
	// Event is a name that an administrator subscribed to.
	Event string `json:"event,omitzero"`
}

// Notice returns the notice of a new card. It leaves out the rule, whose conditions may give
// an argument away.
func (c Card) Notice() Notice {
	return Notice{Type: CardOpened, Card: c.ID, Agent: c.Agent, Server: c.Server, Tool: c.Tool, Effect: c.Effect.String(), Expires: c.Expires}
}

// Delivery is a notice on its way to the webhook or to the command. It is stored until it has
// arrived, so that it outlives its process.
type Delivery struct {
	// ID is the same for each try, so that a receiver can drop a repeat.
	ID        string     `json:"id"`
	Type      NoticeType `json:"type"`
	Body      []byte     `json:"body"`
	ToCommand bool       `json:"to_command,omitzero"`
	// Until is when no further try is started.
	Until time.Time `json:"until"`
	// LeasedUntil is until when other processes leave it to the one that is sending it.
	LeasedUntil time.Time `json:"leased_until,omitzero"`
}

// Webhook is where notices are posted. The zero value is none.
type Webhook struct {
	URL secret.Text `json:"url"`
	// Secret signs the posts, and has the Standard Webhooks form whsec_BASE64.
	Secret secret.Text `json:"secret"`
	// AllowPrivate lists the private addresses that an administrator allows for this webhook.
	AllowPrivate []string `json:"allow_private,omitempty"`
}

// Host is the part of the URL that may be shown: host and port.
func (w Webhook) Host() string {
	u, err := url.Parse(w.URL.Reveal())
	if err != nil {
		return ""
	}
	return u.Host
}

// Receiver identifies a webhook or a command that notices go to. It holds no secret.
type Receiver struct {
	Command bool   `json:"command,omitzero"`
	Digest  string `json:"digest"`
}

// Receiver tells the webhook from any other by its signing secret, which is random and new each time.
func (w Webhook) Receiver() Receiver { return Receiver{Digest: digestWords(w.Secret.Reveal())} }

// CommandReceiver returns the receiver for a program and its arguments.
func CommandReceiver(argv []string) Receiver {
	return Receiver{Command: true, Digest: digestWords(argv...)}
}

func digestWords(words ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", words)))
}
