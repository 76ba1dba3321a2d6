package inbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/vault"
)

// noticeFailure says why the latest notice did not reach a receiver.
type noticeFailure struct {
	Receiver approval.Receiver `json:"receiver"`
	Error    string            `json:"error"`
	Remedies []problem.Remedy  `json:"remedies,omitempty"`
}

func (f noticeFailure) problem() error {
	p := problem.FromText(f.Error, f.Remedies)
	p.Err = fmt.Errorf("notices do not arrive: %w", p.Err)
	if !f.Receiver.Command && !slices.ContainsFunc(p.Remedies, func(r problem.Remedy) bool { return r.Action == problem.SetWebhook }) {
		return p.With(problem.Do("set another webhook", problem.SetWebhook, ""))
	}
	return p
}

// failures has at most one record for the webhook, and one for the command.
var failures = vault.Declare[noticeFailure]("notice_failures", vault.HomeOwned, vault.KeepCurrent)

func failureKey(r approval.Receiver) string {
	if r.Command {
		return "command"
	}
	return webhookKey
}

// Record stores why a notice did not reach a receiver or, for nil, that it did. It writes nothing
// if that is known already.
func (o Outbox) Record(ctx context.Context, receiver approval.Receiver, outcome error) error {
	var now, stored noticeFailure
	if outcome != nil {
		flat := problem.Flatten(outcome, nil)
		now = noticeFailure{receiver, flat.Error(), flat.Remedies}
	}
	key := failureKey(receiver)
	err := o.vault.View(ctx, func(tx vault.Tx) (err error) {
		stored, _, err = failures.Get(tx, key)
		return err
	})
	if err == nil && stored.Receiver == now.Receiver && stored.Error == now.Error {
		return nil
	}
	return o.vault.Update(ctx, func(tx vault.Tx) error {
		if outcome == nil {
			return failures.Delete(tx, key)
		}
		return failures.Put(tx, key, now)
	})
}

// NoticeFailures returns why the latest notices did not reach the webhook and this command. It
// leaves out the failures of a webhook or a command that has been replaced since.
func NoticeFailures(ctx context.Context, v *vault.Vault, command []string) (found []error, _ error) {
	err := v.View(ctx, func(tx vault.Tx) error {
		all, err := failures.List(tx, "")
		if err != nil || len(all) == 0 {
			return err
		}
		hook, _, err := webhooks.Get(tx, webhookKey)
		for _, f := range all {
			if f.Receiver == hook.Receiver() || f.Receiver == approval.CommandReceiver(command) {
				found = append(found, f.problem())
			}
		}
		return err
	})
	return found, err
}
