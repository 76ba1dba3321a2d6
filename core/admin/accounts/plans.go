package accounts

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/vault"
)

// User returns one user.
func (d *Directory) User(ctx context.Context, name string) (user User, err error) {
	err = d.vault.View(ctx, func(tx vault.Tx) error {
		a, err := find(tx, canonical(name))
		user = a.listed()
		return problem.InField("name", err)
	})
	return user, err
}

// newPlan returns a plan that holds until the user gets another role, or somebody else gets their name.
func (u User) newPlan(changes plan.Changes) plan.Plan {
	return plan.New(changes, User{Name: u.Name, Role: u.Role, Created: u.Created.UTC()})
}

// RolePlan is the plan for giving the user any role.
func (u User) RolePlan() plan.Plan {
	return u.newPlan(plan.Replacing(true, plan.Role, u.Role.String()))
}

// PasswordPlan is the plan for giving the user any password. It also ends when they get a new one.
func (u User) PasswordPlan() plan.Plan {
	planned := u.newPlan(plan.Replacing(u.SignIn == ByPassword, plan.Password, ""))
	return plan.New(planned.Changes, []string{planned.Digest, u.passwordSet.UTC().String()})
}

// PlanRemoval names a user with their tokens and the agents that they approve for, and
// those of the standing approvals that they gave.
func (d *Directory) PlanRemoval(ctx context.Context, name string, grants []approval.Grant) (plan.Plan, error) {
	var user User
	err := d.vault.View(ctx, func(tx vault.Tx) error {
		a, err := d.removable(tx, canonical(name))
		user = a.User
		return err
	})
	if err != nil {
		return plan.Plan{}, err
	}
	deletes := []plan.Item{{Kind: plan.User, Name: user.Name}}
	all, _ := d.Tokens(ctx) // A damaged one is removed without being named.
	for _, token := range all {
		if token.User == user.Name {
			deletes = append(deletes, plan.Item{Kind: plan.Token, Name: cmp.Or(token.Label, token.ID)})
		}
	}
	for _, agent := range user.Approves {
		deletes = append(deletes, plan.Item{Kind: plan.ApproverRight, Name: agent})
	}
	if given := slices.DeleteFunc(slices.Clone(grants), func(g approval.Grant) bool { return g.By != user.Name }); len(given) > 0 {
		deletes = append(deletes, plan.Item{Kind: plan.Records, Name: "standing approvals", Count: len(given)})
	}
	return user.newPlan(plan.Changes{Deletes: deletes}), nil
}
