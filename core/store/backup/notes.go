package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// maxNamed is how many users, agents or servers a note names.
const maxNamed = 10

// risks counts what in a backup may have been overtaken since.
type risks struct{ tokens, grants, approvals, work, subscriptions int }

func (k *risks) note(e entry) {
	var r server.Record
	switch contents := declarationOf(e.group).Contents; {
	case contents == vault.TokenRows:
		k.tokens++
	case contents == vault.ApprovalRows:
		k.approvals++
	case contents == vault.WaitingWorkRows:
		k.work++
	case contents == vault.SubscriptionRows:
		k.subscriptions++
	case contents == vault.ServerRows && json.Unmarshal(e.content, &r) == nil && hasGrant(r):
		k.grants++
	}
}

// Warnings says what may be out of date if the backup's home was used afterwards.
func (b *Backup) Warnings() []string { return slices.Concat(b.risks.ofAccess(), b.risks.ofProgress()) }

func (k risks) ofAccess() []string {
	return slices.Concat(
		counted(k.tokens, "Tokens and sessions in the backup (%d) work even if they were revoked after it: check `toolgate token list` and `toolgate user list`."),
		counted(k.approvals, "Approvals that were spent or revoked after the backup hold again until they lapse (%d cards): check `toolgate approvals list --all` and `toolgate approvals grants`."),
	)
}

func (k risks) ofProgress() []string {
	return slices.Concat(
		counted(k.grants, "OAuth sign-ins (%d) that were renewed after the backup need `toolgate connect` again. Do not use them from two homes."),
		counted(k.work, "Work that was waiting (%d) starts with the next gateway, even if it has run since: check `toolgate autopilot log` first."),
		counted(k.subscriptions, "Subscriptions (%d) go on from where the backup was, so later events may arrive, and start work, again."),
	)
}

func counted(n int, note string) []string {
	if n == 0 {
		return nil
	}
	return []string{fmt.Sprintf(note, n)}
}

// undoing says what it means to undo an event that took some access away.
func undoing(event audit.Event) string {
	switch event {
	case audit.UserRemoved:
		return "Removed users are back, with their passwords"
	case audit.PasswordChanged:
		return "Earlier passwords work again"
	case audit.RoleChanged:
		return "Users have their earlier roles"
	case audit.ApproversChanged:
		return "Agents have their earlier approvers"
	case audit.AgentRemoved:
		return "Removed agents are back"
	case audit.ServerRemoved:
		return "Removed servers are back"
	case audit.ServerUnshared:
		return "Agents can again use servers that were no longer shared with them"
	case audit.PolicyReplaced:
		return "Agents have their earlier policies"
	case audit.Disconnected, audit.LocalDisconnected:
		return "Disconnected servers have their credentials again"
	}
	return ""
}

func (h *hindsight) notes(b *Backup) []string {
	if !h.continues {
		return b.Warnings()
	}
	notes := []string{"Policies, servers and users are as they were then. The audit log goes on: `toolgate audit --since " + b.Made.UTC().Format(time.RFC3339) + "` shows what happened after the backup."}
	for _, event := range slices.Sorted(maps.Keys(h.undone)) {
		names := h.undone[event]
		if len(names) > maxNamed {
			names = append(names[:maxNamed], "and more")
		}
		notes = append(notes, undoing(event)+", if the backup had them: "+strings.Join(names, ", ")+".")
	}
	notes = append(notes, counted(h.revoked, "Tokens that were revoked after the backup (%d) stay revoked.")...)
	notes = append(notes, counted(h.renewed, "OAuth sign-ins that were renewed after the backup (%d) keep their newer tokens.")...)
	notes = append(notes, counted(h.forgotten, "Agents and servers that the backup does not have (%d) are gone, with their approvals, subscriptions and work.")...)
	switch {
	case !h.heeded:
		return append(notes, b.Warnings()...)
	case !h.hasStore:
		return slices.Concat(notes, []string{"Sessions and approvals were left out, since they may have been spent; --exact restores them."}, b.risks.ofProgress())
	}
	return append(notes, "Everybody must sign in again. Approvals, install requests, pauses, subscriptions, events, autopilot rules, work and runs stay as they are now, so that nothing is repeated; --exact restores them too.")
}
