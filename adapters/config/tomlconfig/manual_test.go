package tomlconfig

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualListsEverySetting(t *testing.T) {
	text, err := os.ReadFile("../../../docs/reference/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	page := string(text)
	for _, file := range []schema{configSchema(), agentSchema()} {
		for place, keys := range file {
			for _, key := range keys {
				// A key that names a table has a heading, as in "### gateway.sso".
				if !strings.Contains(page, "`"+key+"`") && !strings.Contains(page, "### "+key+"\n") && !strings.Contains(page, "."+key+"\n") {
					t.Errorf("the manual lacks %s, which stands %s", key, place)
				}
			}
		}
	}
}
