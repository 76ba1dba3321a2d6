package redact_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/agent"
)

func TestAnOutputSchemaAdmitsPlaceholders(t *testing.T) {
	const email = `{"type":"string","format":"email","pattern":"@","maxLength":20}`
	for schema, want := range map[string]string{
		`{"properties":{"to":` + email + `},"required":["to"]}`:                                       `{"properties":{"to":{"type":"string"}},"required":["to"]}`,
		`{"$defs":{"a":{"items":{"anyOf":[` + email + `,true]}}},"propertyNames":{"format":"email"}}`: `{"$defs":{"a":{"items":{"anyOf":[{"type":"string"},true]}}},"propertyNames":{}}`,
		`{"properties": {"format":{"type":"integer","format":"int32"}},"default":{"pattern":1}}`:      `{"properties": {"format":{"type":"integer","format":"int32"}},"default":{"pattern":1}}`,
		`{"oneOf":[{"const":"ada@example.com"},{"type":"null"}]}`:                                     `{"oneOf":[{"const":"<EMAIL>"},{"type":"null"}]}`,
		`{"oneOf":[` + email + `,{"format":"uri"}]}`:                                                  ``,
		`{"patternProperties":{"@":{}},"additionalProperties":false}`:                                 ``,
	} {
		listing := result(t, `{"tools":[{"name":"t","inputSchema":`+email+`,"outputSchema":`+schema+`}]}`)
		got, _ := redactor(detectAll).Message(listing, "tools/list")
		tool := got.Body.Get("tools").Elements()[0]
		if brief(string(tool.Get("outputSchema"))) != want || string(tool.Get("inputSchema")) != email {
			t.Errorf("%s became %s", schema, tool)
		}
		if plain, _ := redactor(agent.Redaction{}).Message(listing, "tools/list"); string(plain.Raw) != string(listing.Raw) {
			t.Errorf("without redaction, %s became %s", schema, plain.Raw)
		}
	}
}
