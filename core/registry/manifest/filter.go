package manifest

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// The keys under which clients list the only tools to use, and those to leave out.
const (
	includeKeys = "enabled_tools enabledTools includeTools tools"
	excludeKeys = "disabled_tools disabledTools excludeTools"
)

func (r *reading) readToolFilter() {
	for key := range strings.FieldsSeq(includeKeys) {
		names, found := r.toolNames(key)
		if !found || slices.Contains(names, policy.EveryTool) {
			continue
		}
		if r.Tools.Limited { // by another of the keys too
			names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(r.Tools.Only, name) })
		}
		r.Tools.Limited, r.Tools.Only = true, names
	}
	for key := range strings.FieldsSeq(excludeKeys) {
		names, _ := r.toolNames(key)
		r.Tools.Blocked = append(r.Tools.Blocked, names...)
	}
}

// toolNames returns a list of the entry's, and whether it has one.
func (r *reading) toolNames(key string) (names []string, found bool) {
	list := r.entry.Get(key)
	isList := list.IsArray() && !slices.ContainsFunc(list.Elements(), func(v rawjson.Value) bool { return !v.IsString() })
	if !isList && !list.IsNull() && key != "tools" { // Codex and others keep other settings under that key.
		r.refuse(InvalidEntry, key+" is not a list of tools' names")
	}
	if !isList {
		return nil, false
	}
	for _, name := range texts(list) {
		if key == "includeTools" { // Gemini takes "name(arguments)" for the tool.
			name, _, _ = strings.Cut(name, "(")
		}
		names = r.addTool(names, key, name)
	}
	return names, true
}

// addTool refuses the entry if no rule could name the tool, since the server would then offer more than it did.
func (r *reading) addTool(names []string, setting, name string) []string {
	if strings.TrimSpace(name) == "" {
		return names
	}
	selector, err := policy.ParseSelector("server." + name)
	if err != nil {
		r.refuse(UnsupportedSetting, setting+" has a pattern or a name that no rule can express: name each tool")
		return names
	}
	return append(names, selector.Tool)
}

// noteToolFilter says which rules an install will add.
func (r *reading) noteToolFilter() {
	switch filter := r.Tools; {
	case filter.Limited && len(filter.Only) == 0:
		r.note("a rule blocks all its tools, since its entry enables none")
	case filter.Limited:
		r.note("a rule blocks all its tools except %s", strings.Join(filter.Only, ", "))
	}
	if len(r.Tools.Blocked) > 0 {
		r.note("a rule blocks each of %s", strings.Join(r.Tools.Blocked, ", "))
	}
}
