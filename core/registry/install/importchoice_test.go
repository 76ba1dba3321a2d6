package install_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestAChoiceAndAValueReachOnlyTheEntryThatTheyName(t *testing.T) {
	entry := func(name, host, input string) string {
		return fmt.Sprintf(`%q:{"url":"https://%s.test/mcp","headers":{"Authorization":"Bearer ${%s}"}}`, name, host, input)
	}
	projects := func(entries ...string) string {
		for i := range entries {
			entries[i] = fmt.Sprintf(`"/%d":{"mcpServers":{%s}}`, i, entries[i])
		}
		return `{"projects":{` + strings.Join(entries, ",") + `}}`
	}
	a, b := entry("api", "a", "TOKEN"), entry("api", "b", "TOKEN")
	for _, tt := range []struct{ name, file, only, value, want string }{
		{"one of two", projects(a, b), "api@2", "TOKEN", "b[TOKEN]"},
		{"both by their name", projects(a, b), "api", "api@2.TOKEN", "a[] b[TOKEN]"},
		{"a value for a shared name", projects(a, b), "", "api.TOKEN", "TOKEN is an input of api@1 and api@2"},
		{"a value without a name", projects(a, b), "", "TOKEN", "TOKEN is an input of api@1 and api@2"},
		{"copies of one entry", projects(a, a), "", "api.TOKEN", "a[TOKEN] a[TOKEN]"},
		{"names that differ in case", projects(a + "," + entry("API", "b", "TOKEN")), "api@1", "TOKEN", "a[TOKEN]"},
		{"names that become alike", projects(entry("my api", "a", "TOKEN") + "," + entry("my.api", "b", "TOKEN")), "", "my-api.TOKEN", "TOKEN is an input of my-api@1 and my-api@2"},
		{"a name that looks like an ID", projects(entry("api-2", "c", "TOKEN"), a, b), "api@2", "TOKEN", "b[TOKEN]"},
		{"an input named after another entry's", projects(a, entry("other", "b", "input:api.TOKEN")), "", "api.TOKEN", "a[TOKEN] b[]"},
		{"an input with a dot", projects(entry("other", "b", "input:api.TOKEN")), "", "api.TOKEN", "b[api.TOKEN]"},
		{"chosen twice", projects(a, b), "api api@1", "TOKEN", `there is no server "api@1" to choose, or it is chosen twice; there are api@1, api@2`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			servers, err := manifest.Parse([]byte(tt.file), manifest.Options{})
			if err != nil {
				t.Fatal(err)
			}
			choices, err := install.ChooseImports(servers, strings.Fields(tt.only), registry.Values{tt.value: secret.New("key")})
			var got []string
			for _, c := range choices {
				host := strings.TrimSuffix(strings.TrimPrefix(c.Display(nil).URL, "https://"), ".test/mcp")
				got = append(got, fmt.Sprint(host, slices.Sorted(maps.Keys(c.Given))))
			}
			if err != nil {
				got = strings.Split(err.Error(), ":")[:1]
			}
			if strings.Join(got, " ") != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}
