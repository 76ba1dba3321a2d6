package install_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestAnIncompleteInstallsTokenGoesToNoOtherPath(t *testing.T) {
	var c registry.Candidate
	c.Remote = &registry.Remote{URL: registry.Literal("https://h.test/crm/mcp"), Bearer: registry.Literal("t0ken")}
	for url, follows := range map[string]bool{"https://h.test/crm/mcp/": true, "https://h.test/billing/mcp": false} {
		request := signin.Request{URL: secret.New(url)}
		if err := (install.Spec{Candidate: c}).Complete(&request); err != nil || request.Token.IsZero() == follows {
			t.Errorf("%s: has the token: %t, %v", url, !request.Token.IsZero(), err)
		}
	}
}
