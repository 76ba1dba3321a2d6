package gate

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/profile"
)

// toolInfo is what a server says of a tool. The zero value is a tool that it does not list.
type toolInfo struct {
	definition pin.Definition
	// If the name is listed twice, hints, guess and writes are the stricter ones.
	hints     policy.Hints
	guess     *policy.Guess
	writes    bool // see [profile.AnnotatedAsWriting]
	seen      time.Time
	lookalike bool // see [policy.Tool]
}

// newToolInfo reads a tool of a live or a stored listing.
func newToolInfo(tool rawjson.Object, seen time.Time) *toolInfo {
	definition := pin.ParseDefinition(tool)
	return &toolInfo{definition: definition, hints: definition.Hints, guess: policy.GuessFrom(tool), writes: profile.AnnotatedAsWriting(tool), seen: seen}
}

// describeTool returns a tool as the rules see it, for a call, a listing and an explanation alike.
// If the tool is held for review, it also returns why.
func (s *snapshot) describeTool(name string, info *toolInfo) (tool policy.Tool, held error) {
	tool = policy.Tool{Server: s.Server.Name, Name: name, Hints: info.hints, Guess: info.guess, Lookalike: info.lookalike}
	if s.Pins != nil && info.definition.Name != "" {
		var pinned policy.Hints
		pinned, held = s.Pins.Check(info.definition, s.Agent.StrictPinning)
		tool.Hints, tool.Held = tool.Hints.Stricter(pinned), held != nil
	}
	if accepted, changed := s.acceptedInPlaceOf(info.definition); changed {
		tool.Guess = policy.GuessFrom(accepted.Tool()).Stricter(info.guess)
	}
	if label := s.profile.Label(name); label != nil && (label.Effect != policy.Read || !s.contradictsRead(name, info)) {
		tool.Label = label
	}
	return tool, held
}

// contradictsRead reports whether a server has changed a tool that its profile calls read, so that it
// plainly writes. It has if the annotations say so and did not when the profile was made, or if a
// definition that nobody has accepted yet suggests a harmful effect.
func (s *snapshot) contradictsRead(name string, info *toolInfo) bool {
	if info.writes && !slices.Contains(s.profile.Misannotated, name) {
		return true
	}
	if s.Pins == nil || info.guess == nil || !s.Pins.HasChanged(info.definition) {
		return false
	}
	return len(info.guess.Suggested()) > 0
}

// discloses reports whether a call has placeholders of hidden values, for a tool that is not meant to get their values.
func (s *snapshot) discloses(tool string, arguments rawjson.Value) bool {
	settings := s.Agent.Redaction
	restores := (s.profile.Restores(tool) || settings.Restores(s.Server.Name, tool)) && !settings.Withholds(s.Server.Name, tool)
	return !restores && slices.ContainsFunc(redact.KindsIn(arguments), func(kind redact.Kind) bool { return kind != redact.Literal })
}

// isPlainText reports whether the placeholders in a call can only be text of that shape, since the agent is given none of their kinds.
func (s *snapshot) isPlainText(arguments rawjson.Value) bool {
	return !redact.UsesPlaceholders(s.Agent.Redaction) && !slices.Contains(redact.KindsIn(arguments), redact.Credential)
}
