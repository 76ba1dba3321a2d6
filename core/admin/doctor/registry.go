package doctor

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// withdrawals reports the installed versions that the registry has deleted or
// deprecated. It asks the registry only about servers that came from one.
func (e *exam) withdrawals(ctx context.Context, only string) {
	records := slices.DeleteFunc(slices.Clone(e.servers), func(r server.Record) bool { return only != "" && r.Agent != only })
	if len(records) == 0 {
		return
	}
	found, err := install.Withdrawals(ctx, vault.New(e.Store, e.Keys), e.Registry, records)
	for _, w := range found {
		if w.Failure != nil {
			err = w.Failure
			continue
		}
		level := Warning
		if w.Reason == registry.Deleted {
			level = Fault
		}
		e.about("registry", w.ID).add(level, w.Origin.Server+" "+w.Origin.ServerVersion+" is installed, and "+w.Detail,
			"Run `"+e.Quote("toolgate", "remove", w.Name, "--agent", w.Agent)+"`, or move to another version. If it may be harmful, replace the credentials that it was given.")
	}
	if err != nil {
		e.check("registry").add(Skipped, "it is not known whether an installed version has been deleted: "+err.Error(), "")
	}
}
