package autopilot

import "github.com/toolgate/toolgate/core/admin/plan"

// Plan is the plan for saving any rule in place of this one. It holds until the rule is next saved.
func (r Rule) Plan() plan.Plan { return plan.New(plan.Replacing(r.Name != "", plan.Rule, r.Name), r) }

// Plan is like [Rule.Plan].
func (r Responsibility) Plan() plan.Plan {
	return plan.New(plan.Replacing(r.Name != "", plan.Responsibility, r.Name), r)
}

// Removal is the plan for removing the rule.
func (r RuleReport) Removal() plan.Plan { return r.removal(r.Plan()) }

// Removal is the plan for removing the responsibility.
func (r ResponsibilityReport) Removal() plan.Plan { return r.removal(r.Plan()) }

// removal deletes what an edit would replace, and the waiting work. The digest is the
// edit's, because work comes and goes at any moment.
func (a Activity) removal(edit plan.Plan) plan.Plan {
	edit.Changes = plan.Changes{Deletes: edit.Replaces}
	if a.Waiting > 0 {
		edit.Deletes = append(edit.Deletes, plan.Item{Kind: plan.Records, Name: "waiting work items", Count: a.Waiting})
	}
	return edit
}
