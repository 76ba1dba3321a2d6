package admin

import (
	"context"
	"errors"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
)

// The methods for the sign-ins of bridges to a URL, which belong to no agent.
var (
	BridgeList   = reads("bridges.list", LocalUser, call.listBridges)
	BridgeForget = maintains("bridges.forget", call.forgetBridges)
)

func (c call) listBridges(ctx context.Context, _ None) ([]server.Summary, error) {
	records, err := c.SignIn.Standalone(ctx)
	return server.Summaries(records), err
}

// BridgeChoice names the sign-ins to forget.
type BridgeChoice struct {
	NameOrHost string
	// Revoke also asks each provider to end its grant.
	Revoke bool
}

// ForgottenBridge is a sign-in that is no longer stored.
type ForgottenBridge struct {
	server.Summary
	Revocation signin.Revocation
}

// forgetBridges goes on after a failure, and returns what it forgot beside the error.
func (c call) forgetBridges(ctx context.Context, p BridgeChoice) (forgotten []ForgottenBridge, err error) {
	bridges, err := c.listBridges(ctx, None{})
	for _, bridge := range bridges {
		if bridge.Name != p.NameOrHost && !strings.EqualFold(bridge.Host, p.NameOrHost) {
			continue
		}
		// This names who asked. If the log is broken, Forget reports that.
		_ = c.Audit.Append(audit.Record{Event: audit.MethodCalled, Method: "bridges.forget", Server: bridge.Name, Host: bridge.Host, By: c.caller.Name})
		done, failure := c.SignIn.Forget(ctx, bridge.Name, p.Revoke)
		if err = errors.Join(err, failure); audit.Done(failure) || done.Revocation == signin.Failed {
			forgotten = append(forgotten, ForgottenBridge{bridge, done.Revocation})
		}
	}
	if err == nil && forgotten == nil {
		err = problem.New(problem.NotFound, "no sign-in has that name or host").With(problem.Do("see them", problem.ListSignIns, ""))
	}
	return forgotten, err
}
