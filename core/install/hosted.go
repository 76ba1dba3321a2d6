package install

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
)

// resolveRemote leaves out each header, the token or the URL while it lacks a value.
func resolveRemote(c registry.Candidate, values registry.Values) (*server.Remote, error) {
	remote, inputs := *c.Remote, slices.Clone(c.Inputs)
	var noURL bool
	for i, input := range inputs {
		if lacks(input, values) {
			inputs[i].Required, noURL = false, noURL || uses(remote.URL, input.Name)
		}
	}
	if noURL {
		remote.URL = registry.Literal("https://unknown.invalid") // only so that the rest is checked
	}
	c.Remote, c.Inputs = &remote, inputs
	record, err := c.Resolve(values)
	if err != nil || noURL {
		return &server.Remote{ServerStream: remote.ServerStream}, err
	}
	return record.Remote, nil
}

func uses(t registry.Template, input string) bool {
	return slices.ContainsFunc(t, func(part registry.Part) bool { return part.Input == input })
}

// Unfinished returns the plan of a hosted server that was installed without all
// its values and has not been connected since. Given them, its candidate resolves.
func (in *Installer) Unfinished(ctx context.Context, id server.ID) (plan Plan, found bool, err error) {
	err = in.Vault.View(ctx, func(tx vault.Tx) error {
		record, _, err := vault.Servers.Get(tx, id.Key())
		if err != nil {
			return err
		}
		from, _, err := sources.Get(tx, id.Key())
		plan, found = from.Plan, record.Remote != nil && record.Updated.Equal(from.Saved) && len(from.Plan.Missing()) > 0
		return err
	})
	return plan, found && err == nil, err
}
