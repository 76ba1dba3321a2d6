package tomlconfig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate/adapters/config/internal/tomledit"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Amend keeps the file's comments, order and line endings, and saves it as
// UTF-8. It saves nothing unless the new text reads as exactly the amended settings.
func (a *Agents) Amend(ctx context.Context, name string, decide func(*agent.Agent) (agent.Amendment, error)) error {
	return a.editPolicy(ctx, name, func(text string) (string, error) {
		before, err := a.Parse(name, text)
		if err != nil {
			return "", err
		}
		amendment, err := decide(before)
		if err != nil {
			return "", err
		}
		wanted := before.Amended(amendment)
		if reflect.DeepEqual(before, wanted) {
			return text, nil
		}
		text = amendText(text, before, amendment)
		switch after, err := a.Parse(name, text); {
		case err != nil:
			return "", fmt.Errorf("the change was not saved, since the file would then be invalid: %w", err)
		case len(text) > maxFileSize || !reflect.DeepEqual(after, wanted):
			return "", problem.New(problem.Invalid, "%s cannot be changed safely in this way", a.Path(name)).With(
				problem.Advise("edit it by hand"), problem.Do("replace its text", problem.ApplyPolicy, name, "FILE"))
		}
		return text, nil
	})
}

// amendText makes an amendment in the text of the settings before.
func amendText(text string, before *agent.Agent, amendment agent.Amendment) string {
	e, rulesPath := tomledit.NewEditor(text), []string{"capabilities", "action_rules"}
	rules, wanted := amendment.ChangeVerdicts(before.Policy.Rules), before.Amended(amendment)
	for i, rule := range rules {
		if rule.Verdict != before.Policy.Rules[i].Verdict {
			e.Replace(e.Find(rulesPath...).Items[i].Keys["verdict"], rawjson.String(rule.Verdict.String()))
		}
	}
	amendList(e, rulesPath, rules, wanted.Policy.Rules, policy.Rule.Encode)
	amendList(e, []string{"capabilities", "trusted_read_hint_servers"},
		before.Policy.TrustedReadHintServers, wanted.Policy.TrustedReadHintServers, rawjson.String)
	encodeSelector := func(tool policy.Selector) rawjson.Value { return rawjson.String(tool.String()) }
	amendList(e, []string{"redaction", "no_restore_tools"}, before.Redaction.NoRestoreTools, wanted.Redaction.NoRestoreTools, encodeSelector)
	amendList(e, []string{"redaction", "restore_tools"}, before.Redaction.RestoreTools, wanted.Redaction.RestoreTools, encodeSelector)
	amendEffects(e, before.Policy.ToolEffects, wanted.Policy.ToolEffects)
	return e.Text()
}

// amendList keeps the items with which wanted begins, removes the others and appends the rest of wanted.
func amendList[T any](e *tomledit.Editor, path []string, before, wanted []T, encode func(T) rawjson.Value) {
	kept := 0
	for _, item := range before {
		if kept < len(wanted) && reflect.DeepEqual(item, wanted[kept]) {
			kept++
		} else {
			e.Remove(e.Find(path...).Items[kept])
		}
	}
	for _, item := range wanted[kept:] {
		e.Append(path, encode(item))
	}
	if kept < len(before) {
		e.RemoveEmpty(path)
	}
}

func amendEffects(e *tomledit.Editor, before, wanted map[policy.Selector]policy.Effect) {
	path := []string{"capabilities", "tool_effects"}
	find := func(tool policy.Selector) []*tomledit.Node { return findEffects(e.Find(path...), "", tool) }
	byName := func(a, b policy.Selector) int { return cmp.Compare(a.String(), b.String()) }
	for _, tool := range slices.SortedFunc(maps.Keys(wanted), byName) {
		switch effect := rawjson.String(wanted[tool].String()); before[tool] {
		case wanted[tool]:
		case 0:
			e.Set(append(path, tool.String()), effect)
		default:
			for i := range find(tool) {
				e.Replace(find(tool)[i], effect)
			}
		}
	}
	for tool := range before {
		if wanted[tool] == 0 {
			for range find(tool) {
				e.Remove(find(tool)[0])
			}
			e.RemoveEmpty(path)
		}
	}
}

// findEffects returns where a tool is named below tool_effects, in the order of
// the text. Its name may be spelled in several ways, and be split at its dots.
func findEffects(table *tomledit.Node, prefix string, tool policy.Selector) (found []*tomledit.Node) {
	for key, n := range table.Keys {
		if selector, err := policy.ParseSelector(prefix + key); err == nil && selector == tool && len(n.Keys) == 0 {
			found = append(found, n)
		}
		found = append(found, findEffects(n, prefix+key+".", tool)...)
	}
	slices.SortFunc(found, func(a, b *tomledit.Node) int { return a.Start - b.Start })
	return found
}
