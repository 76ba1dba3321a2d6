package configtext

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/core/rawjson"
)

// TOML returns a document as JSON, with its keys in the order of the text. What
// JSON lacks, such as a date, becomes a string.
func TOML(text []byte) (rawjson.Value, error) {
	if Outline(string(text)).TooDeep > 0 {
		return nil, tooDeep(MaxTOMLDepth)
	}
	var document map[string]any
	meta, err := toml.Decode(string(text), &document)
	if err != nil {
		syntax, _ := errors.AsType[toml.ParseError](err)
		line := max(1, syntax.Position.Line)
		return nil, fmt.Errorf("line %d: it is not valid TOML%s", line, lookalikeOn(text, line))
	}
	order := keyOrder{}
	for i, key := range slices.Backward(meta.Keys()) {
		for depth := range key {
			order[strings.Join(key[:depth+1], "\x00")+"\x00"] = i
		}
	}
	return order.encode("", document), nil
}

// keyOrder holds where each path first appears.
type keyOrder map[string]int

func (o keyOrder) encode(path string, value any) rawjson.Value {
	switch value := value.(type) {
	case map[string]any:
		byPlace := func(a, b string) int { return cmp.Or(o[path+a+"\x00"]-o[path+b+"\x00"], cmp.Compare(a, b)) }
		var members []string
		for _, key := range slices.SortedFunc(maps.Keys(value), byPlace) {
			members = append(members, string(rawjson.String(key))+":"+string(o.encode(path+key+"\x00", value[key])))
		}
		return rawjson.Value("{" + strings.Join(members, ",") + "}")
	case []map[string]any:
		return encodeList(o, path, value)
	case []any:
		return encodeList(o, path, value)
	case bool, int64:
		return rawjson.Encode(value)
	case float64:
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			return rawjson.Encode(value)
		}
	}
	return rawjson.String(fmt.Sprint(value))
}

func encodeList[T any](o keyOrder, path string, items []T) rawjson.Value {
	values := make([]rawjson.Value, len(items))
	for i, item := range items {
		values[i] = o.encode(path, item)
	}
	return rawjson.Array(values...)
}
