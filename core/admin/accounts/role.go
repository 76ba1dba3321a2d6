package accounts

import (
	"errors"
	"slices"
	"strings"
)

// Role is what a user may do. Each includes those before it, and the zero Role may do nothing.
type Role uint8

// The roles.
const (
	Member Role = iota + 1
	Manager
	Admin
)

var (
	roleNames = [...]string{"none", "member", "manager", "admin"}
	errRole   = errors.New("choose a role: admin, manager or member")
)

// ParseRole reads a role's name.
func ParseRole(text string) (Role, error) {
	if i := slices.Index(roleNames[:], strings.ToLower(strings.TrimSpace(text))); i > 0 {
		return Role(i), nil
	}
	return 0, errRole
}

func (r Role) String() string { return roleNames[r] }

// MarshalText returns the role's name.
func (r Role) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is [ParseRole].
func (r *Role) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRole(string(text))
	return err
}

func (r Role) check() error {
	if r < Member || r > Admin {
		return errRole
	}
	return nil
}
