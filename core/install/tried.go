package install

import (
	"context"

	"github.com/toolgate/toolgate/core/rawjson"
)

// HostedTools is like [Desk.Tools] for a hosted server that needs no sign-in.
// Dial must be able to reach one that is not stored.
func (d *Desk) HostedTools(ctx context.Context, plan Plan) ([]rawjson.Object, error) {
	record, err := plan.resolve()
	if err != nil {
		return nil, err
	}
	return d.list(ctx, record)
}

// InstallTried is like [Desk.Install] for a plan whose tools a person has been
// shown. It pins those, rather than start the server again.
func (d *Desk) InstallTried(ctx context.Context, plan Plan, tools []rawjson.Object, by string) (Outcome, error) {
	outcome, err := d.Install(ctx, plan, Options{By: by, NoProbe: true})
	if err != nil || tools == nil {
		return outcome, err
	}
	return outcome, d.pin(context.WithoutCancel(ctx), plan.ID, tools)
}
