// Package approval holds the rules by which a person answers an agent's call.
//
// An approval is bound to one agent, server, tool and set of arguments, is spent
// once, and lapses. The first decision on a card is final.
package approval

import (
	"crypto/sha256"
	"fmt"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

const (
	// MaxArguments is how many bytes of arguments a person can be asked about.
	MaxArguments = 1 << 20
	// maxToolName keeps cards small, since every waiting process reads them all.
	maxToolName = 512
)

// Call is a tool call that needs a person's consent.
type Call struct {
	Server server.ID
	Tool   string
	Effect policy.Effect
	Rule   string
	// Grounds tells apart what Rule, a name, does not: rules that differ only in
	// their values, or further ones that ask too. A standing grant needs them equal.
	Grounds   string
	Arguments rawjson.Value
	// Note tells the person where the values of placeholders came from. A call
	// with a Note is never covered by a standing grant, and never makes one.
	Note string
}

// Check returns an error, worded for the model, if the call is too large for a card.
func (c Call) Check() error {
	switch {
	case len(c.Arguments) > MaxArguments:
		return fmt.Errorf("this call needs a person's approval, but its arguments have %d bytes and at most %d can be shown to one: split the work into smaller calls", len(c.Arguments), MaxArguments)
	case len(c.Tool) > maxToolName:
		return fmt.Errorf("this call needs a person's approval, but the tool's name is longer than %d bytes", maxToolName)
	}
	return nil
}

// Fingerprint is the same for a call and its repeat, however the arguments are
// spelled. Short arguments can be guessed from it, so it is only stored sealed.
func (c Call) Fingerprint() string {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q %t ", c.Server.Key(), c.Tool, c.Note != "")
	hash.Write(c.arguments().Canonical())
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (c Call) arguments() rawjson.Value {
	if len(c.Arguments) == 0 {
		return rawjson.Value("{}")
	}
	return c.Arguments
}
