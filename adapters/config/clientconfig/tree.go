package clientconfig

import (
	"slices"

	"github.com/tailscale/hujson"
)

// These look into a parsed value, and find nothing in nil or another kind.

func members(v *hujson.Value) []hujson.ObjectMember {
	if v != nil {
		if object, ok := v.Value.(*hujson.Object); ok {
			return object.Members
		}
	}
	return nil
}

func elements(v *hujson.Value) []hujson.Value {
	if v != nil {
		if array, ok := v.Value.(*hujson.Array); ok {
			return array.Elements
		}
	}
	return nil
}

func stringOf(v *hujson.Value) string {
	literal, ok := v.Value.(hujson.Literal)
	if !ok || literal.Kind() != '"' {
		return ""
	}
	return literal.String()
}

func index(object *hujson.Value, name string) int {
	return slices.IndexFunc(members(object), func(m hujson.ObjectMember) bool { return stringOf(&m.Name) == name })
}

func member(object *hujson.Value, name string) *hujson.Value {
	if i := index(object, name); i >= 0 {
		return &members(object)[i].Value
	}
	return nil
}

func arguments(entry *hujson.Value) []string {
	var args []string
	for _, element := range elements(member(entry, "args")) {
		args = append(args, stringOf(&element))
	}
	return args
}
