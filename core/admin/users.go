package admin

import (
	"context"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/secret"
)

func (c call) whoami(context.Context, None) (accounts.User, error) { return c.caller.User, nil }

// PasswordChange is a user's own.
type PasswordChange struct {
	Current  secret.Text `json:"current"`
	Password secret.Text `json:"password"`
}

func (c call) changePassword(ctx context.Context, p PasswordChange) (None, error) {
	return None{}, c.Accounts.ChangePassword(ctx, c.caller, p.Current, p.Password)
}

// Users lists everybody.
type Users struct {
	Users []accounts.User `json:"users"`
}

func (c call) listUsers(ctx context.Context, _ None) (Users, error) {
	users, err := c.Accounts.Users(ctx)
	return Users{users}, err
}

// NewUser may lack a password, and can then only use a token.
type NewUser struct {
	Name     string        `json:"name"`
	Role     accounts.Role `json:"role"`
	Password secret.Text   `json:"password"`
}

func (c call) addUser(ctx context.Context, p NewUser) (accounts.User, error) {
	return c.Accounts.AddUser(ctx, c.caller.Name, p.Name, p.Role, p.Password)
}

// UserRole gives a user a role.
type UserRole struct {
	Name string        `json:"name"`
	Role accounts.Role `json:"role"`
}

func (c call) setRole(ctx context.Context, p UserRole) (None, error) {
	return None{}, c.Accounts.SetRole(ctx, c.caller.Name, p.Name, p.Role)
}

// UserPassword gives a user a password.
type UserPassword struct {
	Name     string      `json:"name"`
	Password secret.Text `json:"password"`
}

func (c call) setPassword(ctx context.Context, p UserPassword) (None, error) {
	return None{}, c.Accounts.SetPassword(ctx, c.caller.Name, p.Name, p.Password)
}

// OfUser names a user.
type OfUser struct {
	Name string `json:"name"`
}

func (c call) removeUser(ctx context.Context, p OfUser) (None, error) {
	return None{}, c.Accounts.RemoveUser(ctx, c.caller.Name, p.Name)
}

// SSOSecret is the gateway's client secret at the single sign-on provider. An empty one drops it.
type SSOSecret struct {
	ClientSecret secret.Text `json:"client_secret"`
}

func (c call) setSSOSecret(ctx context.Context, p SSOSecret) (None, error) {
	return None{}, c.Accounts.SetSSOSecret(ctx, c.caller.Name, p.ClientSecret)
}
