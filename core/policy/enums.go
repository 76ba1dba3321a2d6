package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Verdict says what becomes of a call. A smaller one is stricter.
type Verdict uint8

// These are the verdicts. The zero value refuses.
const (
	Block Verdict = iota
	Ask
	Allow
)

var verdictWords = []string{"block", "ask", "allow"}

func (v Verdict) String() string { return wordFor(verdictWords, v) }

// MarshalText writes the verdict's word.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads the verdict's word.
func (v *Verdict) UnmarshalText(text []byte) (err error) {
	*v, err = parseWord[Verdict]("verdict", verdictWords, string(text))
	return err
}

// Effect is what a tool does to the world. The zero value is no effect, and its
// word is empty.
type Effect uint8

// These are the effects.
const (
	Read Effect = iota + 1
	Draft
	Send
	Publish
	Purchase
	Delete
	Modify
	Admin

	// unrecognised marks, within a guess, a change that is not known to be ordinary. It could be
	// anything, so the call counts as Admin.
	unrecognised
)

// byDanger orders the effects from the least dangerous. Modify comes early, since it is what a
// tool counts as when nothing more is known.
var byDanger = []Effect{Read, Draft, Modify, unrecognised, Send, Publish, Purchase, Delete, Admin}

// MostDangerous returns the one of a tool's effects that a person most needs to know of.
func MostDangerous(effects []Effect) Effect { return setOfAll(effects).mostDangerous() }

var effectWords = []string{"", "read", "draft", "send", "publish", "purchase", "delete", "modify", "admin"}

func (e Effect) String() string { return wordFor(effectWords, e) }

// MarshalText writes the effect's word.
func (e Effect) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads the effect's word.
func (e *Effect) UnmarshalText(text []byte) (err error) {
	*e, err = parseWord[Effect]("effect", effectWords, string(text))
	return err
}

// Lane limits a whole session, whatever the rules say.
type Lane uint8

// These are the lanes, from the widest to the strictest.
const (
	Normal  Lane = iota
	Explore      // only tools whose effect is read
)

var laneWords = []string{"normal", "explore"}

func (l Lane) String() string { return wordFor(laneWords, l) }

// MarshalText writes the lane's word.
func (l Lane) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a word as [ParseLane] does.
func (l *Lane) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLane(string(text))
	return err
}

// ParseLane reads a lane's word. The empty word is the normal lane.
func ParseLane(word string) (Lane, error) {
	if word == "" {
		return Normal, nil
	}
	lane, err := parseWord[Lane]("lane", laneWords, word)
	if err != nil {
		return Explore, err
	}
	return lane, nil
}

func wordFor[T ~uint8](words []string, value T) string {
	if int(value) >= len(words) {
		return "invalid"
	}
	return words[value]
}

func parseWord[T ~uint8](what string, words []string, word string) (T, error) {
	at := slices.Index(words, word)
	if at < 0 {
		return 0, fmt.Errorf("unknown %s %q: use one of %s", what, word, strings.TrimPrefix(strings.Join(words, ", "), ", "))
	}
	return T(at), nil
}
