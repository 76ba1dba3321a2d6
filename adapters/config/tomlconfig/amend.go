package tomlconfig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Amend keeps the file's comments, order and line endings, and saves it as
// UTF-8. It saves nothing unless the new text reads as exactly the amended settings.
func (a *Agents) Amend(ctx context.Context, name string, decide func(*agent.Agent) (agent.Amendment, error)) error {
	return a.editPolicy(ctx, name, func(text string) (string, error) {
		before, err := a.parse(name, text)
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
		d := newDraft(text)
		d.amend(before, before.Amended(agent.Amendment{Remove: amendment.Remove}), wanted)
		switch after, err := a.parse(name, d.text); {
		case err != nil:
			return "", fmt.Errorf("the change was not saved, since the file would then be invalid: %w", err)
		case len(d.text) > maxFileSize || !reflect.DeepEqual(after, wanted):
			return "", fmt.Errorf("%s cannot be changed safely in this way: edit it by hand, or with `toolgate policy`", a.Path(name))
		}
		return d.text, nil
	})
}

// amend goes from before to kept by removing, and from there to wanted by adding.
func (d *draft) amend(before, kept, wanted *agent.Agent) {
	amendList(d, []string{"capabilities", "action_rules"}, before.Policy.Rules, kept.Policy.Rules, wanted.Policy.Rules,
		func(r policy.Rule) (string, []string) { return "", rulePairs(r) })
	amendList(d, []string{"capabilities", "trusted_read_hint_servers"},
		before.Policy.TrustedReadHintServers, kept.Policy.TrustedReadHintServers, wanted.Policy.TrustedReadHintServers,
		func(server string) (string, []string) { return quote(server), nil })
	amendList(d, []string{"redaction", "restore_tools"}, before.Redaction.RestoreTools, kept.Redaction.RestoreTools, wanted.Redaction.RestoreTools,
		func(tool policy.Selector) (string, []string) { return quote(tool.String()), nil })

	path := []string{"capabilities", "tool_effects"}
	for tool := range before.Policy.ToolEffects {
		if _, stays := kept.Policy.ToolEffects[tool]; stays {
			continue
		}
		for p := effectOf(d.find(path), "", tool); p != nil; p = effectOf(d.find(path), "", tool) {
			d.remove(p)
		}
	}
	byName := func(a, b policy.Selector) int { return cmp.Compare(a.String(), b.String()) }
	for _, tool := range slices.SortedFunc(maps.Keys(wanted.Policy.ToolEffects), byName) {
		if _, stays := kept.Policy.ToolEffects[tool]; !stays {
			d.set(path, quote(tool.String())+" = "+quote(wanted.Policy.ToolEffects[tool].String()))
		}
	}
	if len(kept.Policy.ToolEffects) < len(before.Policy.ToolEffects) {
		d.prune(path)
	}
}

func amendList[T any](d *draft, path []string, before, kept, wanted []T, write func(T) (item string, pairs []string)) {
	for i, item := range slices.Backward(before) {
		if slices.ContainsFunc(kept, func(other T) bool { return reflect.DeepEqual(item, other) }) {
			continue
		}
		if list := d.find(path); list != nil && i < len(list.items) {
			d.remove(list.items[i])
		}
	}
	for _, item := range wanted[len(kept):] {
		text, pairs := write(item)
		d.push(path, text, pairs...)
	}
	if len(kept) < len(before) {
		d.prune(path)
	}
}

// effectOf finds a tool below tool_effects, however its name is spelled or split.
func effectOf(table *place, prefix string, tool policy.Selector) *place {
	if table == nil {
		return nil
	}
	for key, p := range table.keys {
		if selector, err := policy.ParseSelector(prefix + key); err == nil && selector == tool && len(p.keys) == 0 {
			return p
		}
		if found := effectOf(p, prefix+key+".", tool); found != nil {
			return found
		}
	}
	return nil
}

func rulePairs(r policy.Rule) (pairs []string) {
	if r.Tool != (policy.Selector{}) {
		pairs = append(pairs, "tool = "+quote(r.Tool.String()))
	}
	if len(r.Except) > 0 {
		pairs = append(pairs, "except = "+writeList(r.Except, quote))
	}
	if r.Effect != 0 {
		pairs = append(pairs, "effect = "+quote(r.Effect.String()))
	}
	if len(r.When) > 0 {
		pairs = append(pairs, "when = "+writeConditions(r.When))
	}
	return append(pairs, "verdict = "+quote(r.Verdict.String()))
}

func writeConditions(conditions policy.Conditions) string {
	return writeList(conditions, func(c policy.Condition) string {
		switch {
		case len(c.All) > 0:
			return "{ all = " + writeConditions(c.All) + " }"
		case len(c.Any) > 0:
			return "{ any = " + writeConditions(c.Any) + " }"
		}
		return fmt.Sprintf("{ field = %s, op = %s, value = %s }", quote(c.Field), quote(fmt.Sprint(c.Op)), writeValue(c.Value))
	})
}

func writeValue(value rawjson.Value) string {
	if text, ok := value.Text(); ok {
		return quote(text)
	}
	if value.IsArray() {
		return writeList(value.Elements(), writeValue)
	}
	return string(value)
}

func writeList[T any](items []T, write func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = write(item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func quote(text string) string {
	quoted, _ := toml.Marshal(text) // a string always has a form
	return string(quoted)
}
