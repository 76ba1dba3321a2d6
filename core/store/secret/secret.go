// Package secret holds values that must not show up by accident.
package secret

import (
	"fmt"
	"io"
)

const mask = "[secret]"

// Text is a secret string. Every format verb and every encoder shows it as
// "[secret]"; only the vault stores its content. The zero Text is empty.
type Text struct {
	// A pointer, so that reflection on an enclosing struct prints an address.
	value *string
	_     [0]func() // == would compare those addresses
}

// New hides value.
func New(value string) Text {
	if value == "" {
		return Text{}
	}
	return Text{value: &value}
}

// Reveal returns the content.
func (t Text) Reveal() string {
	if t.value == nil {
		return ""
	}
	return *t.value
}

// IsZero reports whether t is empty.
func (t Text) IsZero() bool { return t.value == nil }

// Equal compares contents. It is not for checking a password: its time varies.
func (t Text) Equal(other Text) bool { return t.Reveal() == other.Reveal() }

// Format writes the mask.
func (Text) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, mask) }

// MarshalText returns the mask.
func (Text) MarshalText() ([]byte, error) { return []byte(mask), nil }

// UnmarshalText hides text.
func (t *Text) UnmarshalText(text []byte) error {
	*t = New(string(text))
	return nil
}
