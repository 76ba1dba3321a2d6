package configtext

import (
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/core/rawjson"
)

// TOMLPair writes a dotted key and its value on one line.
func TOMLPair(keys []string, value rawjson.Value) string {
	return TOMLKey(keys...) + " = " + TOMLValue(value)
}

// TOMLPairs is [TOMLPair] for each member of an object.
func TOMLPairs(object rawjson.Object) (pairs []string) {
	for _, m := range object {
		pairs = append(pairs, TOMLPair([]string{m.Name()}, m.Value))
	}
	return pairs
}

// TOMLKey joins keys with dots, and quotes those that need it.
func TOMLKey(keys ...string) string {
	const bare = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
	keys = slices.Clone(keys)
	for i, key := range keys {
		if key == "" || strings.Trim(key, bare) != "" {
			keys[i] = quote(key)
		}
	}
	return strings.Join(keys, ".")
}

// TOMLValue writes a JSON value, which must hold no null, on one line.
func TOMLValue(v rawjson.Value) string {
	switch text, isString := v.Text(); {
	case isString:
		return quote(text)
	case len(v.Object()) > 0:
		return "{ " + strings.Join(TOMLPairs(v.Object()), ", ") + " }"
	case v.IsArray():
		var items []string
		for _, item := range v.Elements() {
			items = append(items, TOMLValue(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return string(v)
}

func quote(text string) string {
	quoted, _ := toml.Marshal(text) // Every string can be written.
	return string(quoted)
}
