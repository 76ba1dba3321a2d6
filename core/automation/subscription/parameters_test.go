package subscription_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestParametersAreReadFromAnySchema(t *testing.T) {
	for schema, want := range map[string]string{
		`{"required":["a"],"properties":{"a":{"type":"string","description":"Which"},"b":{}}}`:  "[a (string, required): Which b (any value)]",
		`{"properties":{"a":{"type":"string","enum":["x",2]},"b":{"type":["integer","null"]}}}`: `[a ("x" or 2) b (integer or null)]`,
		`{"required":7,"properties":{"a":true}}`:                                                "[a (any value)]",
		`{"properties":[1]}`:                                                                    "[]",
		`true`:                                                                                  "[]",
	} {
		if got := fmt.Sprint(subscription.Type{Arguments: rawjson.Value(schema)}.Parameters()); got != want {
			t.Errorf("%s: got %s, want %s", schema, got, want)
		}
	}
}
