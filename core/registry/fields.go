package registry

import (
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// fields is a JSON object whose keys are in lower case and without underscores,
// so that every schema date reads alike. A member of the wrong type is absent.
type fields map[string]rawjson.Value

func fieldsOf(v rawjson.Value) fields {
	f := fields{}
	for _, member := range v.Object() {
		f[strings.ToLower(strings.ReplaceAll(member.Name(), "_", ""))] = member.Value
	}
	return f
}

// text returns the first of the members that is not empty. A number or a
// boolean counts as its spelling.
func (f fields) text(keys ...string) string {
	for _, key := range keys {
		if text := scalar(f[key]); text != "" {
			return text
		}
	}
	return ""
}

// word is like text, for a member in which surrounding space means nothing.
func (f fields) word(keys ...string) string { return strings.TrimSpace(f.text(keys...)) }

func (f fields) is(key string) bool    { return f.text(key) == "true" }
func (f fields) isNot(key string) bool { return f.text(key) == "false" }

func (f fields) list(key string) []fields {
	var list []fields
	for _, element := range f[key].Elements() {
		if element.IsString() { // a bare word among arguments
			list = append(list, fields{"value": element})
		} else if element.IsObject() {
			list = append(list, fieldsOf(element))
		}
	}
	return list
}

func scalar(v rawjson.Value) string {
	if v.IsNumber() || v.IsTrue() || string(v) == "false" {
		return string(v)
	}
	text, _ := v.Text()
	return text
}
