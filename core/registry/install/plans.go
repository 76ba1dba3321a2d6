package install

import (
	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
)

// Plan returns what installing the spec would add. It holds for as long as the
// publisher's description stays the same, whatever name and values are then given.
func (p Spec) Plan() plan.Plan {
	record, _ := p.resolve() // While values are missing, the plan names only the server.
	return plan.New(plan.Compare(server.Record{}, record), struct {
		Origin  registry.Origin
		Display registry.Display
	}{p.Candidate.Origin, p.Candidate.Display(nil)})
}

// Plan returns what the upgrade would add, replace and delete. It holds for as
// long as the stored server stays the same and the new version lists the same tools.
func (t Trial) Plan() plan.Plan {
	stored := plan.ForServer(t.old, t.record)
	stored.Replaces = append([]plan.Item{{Kind: plan.Version, Name: t.upgrade.From}}, stored.Replaces...)
	return plan.New(stored.Changes, struct {
		Stored  string
		Preview Preview
		Tools   []ToolChange
	}{stored.Digest, t.upgrade.Preview(), t.Changes})
}
