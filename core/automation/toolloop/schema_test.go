package toolloop

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/rawjson"
)

func TestASchemasTopLevelBecomesAPlainObject(t *testing.T) {
	for _, tt := range []struct{ schema, properties, required string }{
		{`{"properties":{"a":{"anyOf":[{},{}]}},"required":["a"]}`, `{"a":{"anyOf":[{},{}]}}`, `["a"]`},
		{`{"properties":{"a":{},"b":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`, `{"a":{},"b":{}}`, `[]`},
		{`{"oneOf":[{"properties":{"k":{"const":1},"a":{}},"required":["a"]},{"properties":{"k":{"const":2},"a":{}}}]}`, `{"k":{"anyOf":[{"const":1},{"const":2}]},"a":{}}`, `[]`},
		{`{"allOf":[{"$ref":"#/$defs/A"},{"properties":{"b":{}}}],"$defs":{"A":{"properties":{"a":{}},"required":["a"]}}}`, `{"a":{},"b":{}}`, `["a"]`},
		{`{"$ref":"#/$defs/A","$defs":{"A":{"properties":{"a":{}},"anyOf":[{"$ref":"#/$defs/A"},{"$ref":"#/$defs/A"}]}}}`, `{"a":{}}`, `[]`},
		{`{"not":{"required":["a"]},"enum":[{}]}`, `{}`, `[]`},
	} {
		got := parametersOf(rawjson.Value(tt.schema))
		if !got.Get("type").Is("object") || string(got.Get("properties")) != tt.properties || string(got.Get("required")) != tt.required {
			t.Errorf("%s became %s", tt.schema, got)
		}
		for _, keyword := range []string{"anyOf", "oneOf", "allOf", "not", "enum", "$ref"} {
			if got.Get(keyword) != nil || !strings.Contains(textOf(got.Get("description")), string(rawjson.Value(tt.schema).Get(keyword))) {
				t.Errorf("the %s of %s is not moved to the description: %s", keyword, tt.schema, got)
			}
		}
	}
}
