// Package admin is what people can do through the gateway, and who may do what.
//
// Each operation is one [Method], declared in table.go with its name and its
// [Audience]. A page calls it with typed parameters and the API with JSON, and
// both go through [Method.Call]: an [Office] offers no other way in, so no page
// can be more permissive than the API.
//
// No result holds a secret, but for a new token and a sign-in's address. An
// error that one parameter caused names it, for [field.Of].
package admin

import (
	"time"

	"github.com/toolgate/toolgate/core/accounts"
	"github.com/toolgate/toolgate/core/config"
	"github.com/toolgate/toolgate/core/install"
	"github.com/toolgate/toolgate/ports"
)

// Parts are the use cases that the methods call.
type Parts struct {
	Config    config.Config
	Accounts  *accounts.Book
	Installer *install.Installer
	Audit     ports.AuditLog
	Now       func() time.Time
}

// Office carries out methods. It is safe for concurrent use.
type Office struct{ parts Parts }

// New touches nothing until a method is called.
func New(parts Parts) *Office { return &Office{parts} }

// call is one caller's use of the parts.
type call struct {
	*Parts
	caller accounts.Caller
}

// None is the parameters or the result of a method that has none.
type None struct{}
