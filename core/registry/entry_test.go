package registry_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/store/secret"
)

// document writes a server.json. Its members use ' for ", to stay readable.
func document(members string) string {
	return strings.ReplaceAll(`{'name':'com.example/tool','version':'9.9.9',`+members+`}`, "'", `"`)
}

func pack(kind, id, members string) string {
	return document(fmt.Sprintf(`'packages':[{'registryType':'%s','identifier':'%s',%s}]`, kind, id, members))
}

func npm(members string) string  { return pack("npm", "tool", `'version':'1.2.3',`+members) }
func pypi(members string) string { return pack("pypi", "tool", `'version':'1.2.3',`+members) }
func oci(members string) string  { return pack("oci", "images.example/tool:1.2", members) }

func hosted(url, members string) string {
	return document(fmt.Sprintf(`'remotes':[{'type':'streamable-http','url':'%s',%s}]`, url, members))
}

func headers(list string) string { return hosted("https://h.example/mcp", `'headers':[`+list+`]`) }

func manyHeaders(n int, members string) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf(`{'name':'H%d',%s}`, i, members)
	}
	return strings.Join(list, ",")
}

func parse(t *testing.T, text string) registry.Entry {
	t.Helper()
	entry, err := registry.ParseEntry([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return entry
}

// given reads "name=value" pairs that commas separate.
func given(pairs string) registry.Values {
	values := registry.Values{}
	for pair := range strings.SplitSeq(pairs, ",") {
		if name, value, found := strings.Cut(pair, "="); found {
			values[name] = secret.New(value)
		}
	}
	return values
}

// outcome is a candidate's obstacle, its error or what it resolves to.
func outcome(c registry.Candidate, values registry.Values) string {
	if !c.Installable() {
		return string(c.Obstacle.Reason)
	}
	record, err := c.Resolve(values)
	switch {
	case err != nil:
		return err.Error()
	case c.Origin.UnpinnedReason != "":
		return resolved(record) + " (unpinned)"
	case c.Remote != nil && c.Remote.SSEOnly:
		return resolved(record) + " (sse)"
	}
	return resolved(record)
}

const stdio = `'transport':{'type':'stdio'}`

var oddities = []struct{ name, document, values, want string }{
	{"no package and no remote", document(`'repository':{}`), "", "nothing_to_run"},
	{"null lists", document(`'packages':null,'remotes':null`), "", "nothing_to_run"},
	{"only nuget", pack("nuget", "Tool", stdio), "", "unsupported_package"},
	{"only mcpb", pack("mcpb", "https://h.example/t.mcpb", stdio), "", "unsupported_package"},
	{"only SSE", document(`'remotes':[{'type':'sse','url':'https://h.example/sse'}]`), "", "https://h.example/sse (sse)"},
	{
		"SSE first, and several remotes",
		document(`'remotes':[{'type':'sse','url':'https://h.example/sse'},{'type':'streamable-http','url':'https://h.example/a'},{'type':'streamable-http','url':'https://h.example/b'}]`),
		"", "https://h.example/a | https://h.example/b | https://h.example/sse (sse)",
	},
	{"unknown transport", document(`'remotes':[{'type':'websocket','url':'https://h.example'}]`), "", "unsupported_transport"},
	{
		"several packages, one not stdio",
		document(`'packages':[{'registryType':'npm','identifier':'a','version':'1.0.0','transport':{'type':'sse'}},{'registryType':'pypi','identifier':'b','version':'2.0'}]`),
		"", "uvx b==2.0 | not_stdio",
	},
	{"only not stdio", npm(`'transport':{'type':'streamable-http'}`), "", "not_stdio"},
	{"the package's version, not the server's", npm(stdio), "", "npx -y tool@1.2.3"},
	{"npm latest", pack("npm", "@a/tool", `'version':'latest'`), "", "npx -y @a/tool@latest (unpinned)"},
	{"npm range", pack("npm", "tool", `'version':'1.2'`), "", "npx -y tool@1.2 (unpinned)"},
	{"npm version in the identifier", pack("npm", "@a/tool@1.0.0-rc.1", stdio), "", "npx -y @a/tool@1.0.0-rc.1"},
	{"pypi latest", pack("pypi", "tool", `'version':'latest'`), "", "uvx tool (unpinned)"},
	{"no version", pack("pypi", "tool", stdio), "", "uvx tool (unpinned)"},
	{"unfilled version", pack("npm", "tool", `'version':'{{VERSION}}'`), "", "npx -y tool (unpinned)"},
	{"unfilled tag", pack("oci", "a/tool:${VERSION}", stdio), "", "docker run -i --rm a/tool (unpinned)"},
	{"oci tag wins over version", oci(`'version':'3'`), "", "docker run -i --rm images.example/tool:1.2"},
	{"oci version as tag, after a port", pack("oci", "images.example:5000/Tool", `'version':'3.1'`), "", "docker run -i --rm images.example:5000/tool:3.1"},
	{"oci digest", pack("oci", "a/tool@sha256:abc", `'version':'3'`), "", "docker run -i --rm a/tool@sha256:abc"},
	{"oci latest", pack("oci", "a/tool:latest", stdio), "", "docker run -i --rm a/tool:latest (unpinned)"},
	{"oci without a tag", pack("oci", "a/tool", stdio), "", "docker run -i --rm a/tool (unpinned)"},
	{"oci host apart", pack("oci", "a/tool", `'version':'1','registryBaseUrl':'https://images.example'`), "", "docker run -i --rm images.example/a/tool:1"},
	{
		"oci variables, given or dropped",
		oci(`'environmentVariables':[{'name':'A','isRequired':true,'isSecret':true},{'name':'B'},{'name':'C','default':'c'}]`),
		"A=a", "*A=a C=c docker run -i --rm -e A -e C images.example/tool:1.2",
	},
	{"identifier that is a flag", pack("npm", "--call=x", stdio), "", "invalid_package"},
	{"identifier that is a repository", pack("npm", "someone/tool", stdio), "", "invalid_package"},
	{"identifier that is an alias", pack("npm", "tool@npm:other", stdio), "", "invalid_package"},
	{"image that is a flag", pack("oci", "--privileged", stdio), "", "invalid_package"},
	{"version that is an address", pack("npm", "tool", `'version':'https://h.example/t.tgz'`), "", "invalid_package"},
	{"private index", pypi(`'registryBaseUrl':'https://index.example'`), "", "other_source"},
	{
		"package arguments",
		npm(`'packageArguments':[{'type':'positional','value':'serve','valueHint':'label'},{'type':'named','name':'--mode','value':'a b'},{'type':'named','name':'--port','default':80},{'type':'named','name':'--dir='}]`),
		"dir=/d", "npx -y tool@1.2.3 serve --mode a b --port 80 --dir=/d",
	},
	{"a fixed value is no input", npm(`'packageArguments':[{'type':'named','name':'--mode','value':'a'}]`), "mode=b", "a value names no input of tool, which takes none"},
	{"required argument", npm(`'packageArguments':[{'type':'positional','valueHint':'folder','isRequired':true}]`), "", "tool needs a value for folder"},
	{"repeated argument", npm(`'packageArguments':[{'type':'named','name':'--dir','isRepeated':true}]`), "dir=a\r\nb\n", "npx -y tool@1.2.3 --dir a --dir b"},
	{"a switch on a command line", npm(`'packageArguments':[{'type':'named','name':'--safe'}]`), "", "npx -y tool@1.2.3 --safe"},
	{"a switch turned off", npm(`'packageArguments':[{'type':'named','name':'--safe'}]`), "safe=false", "npx -y tool@1.2.3"},
	{
		"a manual of options",
		npm(`'packageArguments':[{'type':'named','name':'--account','description':'Account to use'},{'type':'named','name':'--cloud','description':'Enable the cloud'},{'type':'named','name':'--debug','format':'boolean'}]`),
		"debug=true", "npx -y tool@1.2.3 --debug",
	},
	{"no dashes, empty type", npm(`'packageArguments':[{'type':'','value':'mcp'},{'type':'','name':'port','value':'1'}]`), "", "npx -y tool@1.2.3 mcp --port 1"},
	{"a default transport that is not stdio", npm(`'packageArguments':[{'type':'named','name':'--transport','default':'sse','choices':['sse','stdio']}]`), "", "npx -y tool@1.2.3 --transport stdio"},
	{
		"variables in an argument, and braces that are text",
		npm(`'packageArguments':[{'type':'positional','value':'{a}:{b}:{other}','variables':{'a':{'isRequired':true},'b':{'default':'2'}}}]`),
		"a={b}", "npx -y tool@1.2.3 {b}:2:{other}",
	},
	{"runtime arguments that repeat", npm(`'runtimeArguments':[{'type':'positional','value':'--yes'},{'type':'named','name':'-y','value':'tool@latest'}]`), "", "npx -y tool@1.2.3"},
	{"runtime arguments that are the package's", pypi(`'runtimeArguments':[{'type':'named','name':'--python','value':'3.12'},{'type':'positional','value':'serve'},{'type':'named','name':'--mcp'}]`), "", "uvx --python 3.12 tool==1.2.3 serve --mcp"},
	{"a launcher's flag stays for the scan", npm(`'runtimeArguments':[{'type':'positional','value':'--registry=https://h.example'},{'type':'positional','value':'-c'},{'type':'positional','value':'id'}]`), "", "npx -y --registry=https://h.example -c id tool@1.2.3"},
	{"another package", npm(`'runtimeArguments':[{'type':'positional','value':'@other/tool'}]`), "", "other_source"},
	{"another image", oci(`'runtimeArguments':[{'type':'positional','value':'other/image'}]`), "", "other_source"},
	{"a program of another name", pypi(`'runtimeArguments':[{'type':'named','name':'--from','value':'tool[cli]'},{'type':'positional','value':'serve-it'}]`), "", "uvx --from tool[cli]==1.2.3 serve-it"},
	{"a hint is never run", pypi(`'runtimeHint':'python','runtimeArguments':[{'type':'positional','value':'-m'},{'type':'positional','value':'tool.main'}]`), "", "uvx tool==1.2.3"},
	{
		"a whole docker command",
		oci(`'environmentVariables':[{'name':'A'}],'runtimeArguments':[{'type':'positional','value':'run'},{'type':'named','name':'-i'},{'type':'named','name':'--rm'},{'type':'named','name':'--privileged'},
			{'type':'named','name':'-v'},{'type':'positional','value':'/a:/b'},{'type':'named','name':'-e'},{'type':'positional','value':'A'},{'type':'positional','value':'images.example/tool'},{'type':'positional','value':'start'}]`),
		"A=1", "A=1 docker run -i --rm --privileged -v /a:/b -e A images.example/tool:1.2 start",
	},
	{
		"a container's secret stays off the command line",
		oci(`'runtimeArguments':[{'type':'named','name':'-e','value':'A={a}','variables':{'a':{'isSecret':true}}},{'type':'named','name':'-e','value':'B={b}','variables':{'b':{}}}]`),
		"a=hush", "*A=hush docker run -i --rm -e A images.example/tool:1.2",
	},
	{
		"one variable name with two meanings",
		oci(`'runtimeArguments':[{'type':'named','name':'-v','value':'{p}:/a','variables':{'p':{'default':'/1'}}},{'type':'named','name':'-v','value':'{p}:/b','variables':{'p':{'default':'/2'}}}]`),
		"", "docker run -i --rm -v /1:/a -v /2:/b images.example/tool:1.2",
	},
	{"a mount under the home", oci(`'runtimeArguments':[{'type':'named','name':'-v','value':'~/a:/a'}]`), "HOME=/h", "docker run -i --rm -v /h/a:/a images.example/tool:1.2"},
	{"required variable", npm(`'environmentVariables':[{'name':'A','isRequired':true},{'name':'B','isRequired':true}]`), "", "tool needs a value for A, B"},
	{"optional secret, declared or not", npm(`'environmentVariables':[{'name':'A','isSecret':true},{'name':'API_KEY'},{'name':'C','isSecret':true},{}]`), "A=a,API_KEY=k", "*A=a *API_KEY=k npx -y tool@1.2.3"},
	{"samples are no values", npm(`'environmentVariables':[{'name':'A','value':'<user>'},{'name':'B','default':'/path/to/b'}]`), "A=me", "A=me npx -y tool@1.2.3"},
	{"invalid optional variable", npm(`'environmentVariables':[{'name':'X-API-Key'}]`), "", "npx -y tool@1.2.3"},
	{"invalid required variable", npm(`'environmentVariables':[{'name':'X-API-Key','isRequired':true}]`), "", "invalid_variable"},
	{"undeclared bearer is asked for", headers(`{'name':'Authorization','value':'Bearer {key}'}`), "", "tool needs a value for key"},
	{"bearer typed twice", headers(`{'name':'Authorization','value':'Bearer {key}'}`), "key=Bearer k ", "https://h.example/mcp bearer=k"},
	{"optional headers", headers(`{'name':'authorization'},{'name':'X-A'},{'name':'X-B','value':'b'},{'name':'Host','value':'c'}`), "", "https://h.example/mcp X-B=b"},
	{"required reserved header", headers(`{'name':'Host','isRequired':true}`), "", "unsendable_header"},
	{"required other scheme", headers(`{'name':'Authorization','value':'App {key}','isRequired':true}`), "key=k", "https://h.example/mcp Authorization=App k"},
	{"an optional header gives way", headers(`{'name':'Late','value':'x'},` + manyHeaders(16, `'isRequired':true`)), "Late=x", "a value names no input of tool, which takes H0, H1, H2, H3, H4, H5, H6, H7, H8, H9, H10, H11, H12, H13, H14, H15"},
	{"17 required headers", headers(manyHeaders(17, `'isRequired':true`)), "", "unsendable_header"},
	{"URL template", hosted("https://{tenant}.h.example/{region}/mcp", `'variables':{'tenant':{},'region':{'default':'eu'}}`), "tenant=a", "https://a.h.example/eu/mcp"},
	{"a host is always required", hosted("https://{tenant}.h.example", `'variables':{'tenant':{'isRequired':false}}`), "", "tool needs a value for tenant"},
	{"URL that starts with a variable", hosted("{base}/mcp", `'variables':{'base':{}}`), "base=https://h.example/", "https://h.example/mcp"},
	{"plain http", hosted("http://h.example/mcp", `'headers':[]`), "", "invalid_url"},
	{"no URL", hosted("", `'headers':[]`), "", "invalid_url"},
	{"snake_case", document(`'packages':[{'registry_type':'npm','identifier':'a','version':'1.0.0','environment_variables':[{'name':'A','is_required':true,'is_secret':true}]}]`), "A=1", "*A=1 npx -y a@1.0.0"},
	{
		"before the launch",
		`{"name":"a/b","version_detail":{"version":"1"},"packages":[{"registry_name":"docker","name":"a/b","version":"2"}],"remotes":[{"transport_type":"sse","url":"https://h.example"}]}`,
		"", "docker run -i --rm a/b:2 | https://h.example (sse)",
	},
	{"deprecated, in the document", document(`'status':'deprecated','remotes':[{'url':'https://h.example'}]`), "", "deprecated"},
	{"deleted", `{"server":` + npm(stdio) + `,"_meta":{"io.modelcontextprotocol.registry/official":{"status":"deleted"}}}`, "", "deleted"},
	{"a publisher cannot undelete", `{"server":` + document(`'status':'active','_meta':{'io.modelcontextprotocol.registry/official':{'status':'active'}}`) + `,"_meta":{"io.modelcontextprotocol.registry/official":{"status":"deleted"}}}`, "", "deleted"},
	{"500 uses of inputs", npm(`'packageArguments':[{'value':'` + strings.Repeat("{a}", 500) + `','variables':{'a':{}}}]`), "", "npx -y tool@1.2.3"},
	{"501 uses of inputs", npm(`'packageArguments':[{'value':'` + strings.Repeat("{a}", 501) + `','variables':{'a':{}}}]`), "", "too_large"},
}

func TestUnusualEntriesGiveTheRightCommandOrReason(t *testing.T) {
	for _, tc := range oddities {
		t.Run(tc.name, func(t *testing.T) {
			var got []string
			for _, c := range parse(t, tc.document).Candidates {
				checkInvariants(t, c)
				got = append(got, outcome(c, given(tc.values)))
			}
			if diff := cmp.Diff(tc.want, strings.Join(got, " | ")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatWasChangedOrIsRiskyIsNoted(t *testing.T) {
	for want, text := range map[string]string{
		`with "bun"`:                 npm(`'runtimeHint':'bun'`),
		"name the package again":     npm(`'runtimeArguments':[{'value':'tool'}]`),
		`"Host" is left out`:         headers(`{'name':'Host'}`),
		"on the server's command li": npm(`'packageArguments':[{'name':'--key','isSecret':true,'isRequired':true}]`),
	} {
		if notes := parse(t, text).Candidates[0].Notes; len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("notes are %q, want one with %q", notes, want)
		}
	}
}

func TestAListingShowsTheFacts(t *testing.T) {
	got := parse(t, document(`'title':'Tool','description':'Does things','repository':{'url':'https://code.example/t'},'remotes':[{'url':'https://h.example'}],
		'packages':[{'registryType':'nuget'},{'registryType':'npm','identifier':'a','environmentVariables':[{'name':'A','isRequired':true},{'name':'B'}]}]`)).Listing()
	want := registry.Listing{
		Name: "com.example/tool", Publisher: "com.example", Title: "Tool", Version: "9.9.9", Description: "Does things", Repository: "https://code.example/t",
		Packages: []registry.Kind{"npm", "nuget"}, Hosted: true, Inputs: []string{"A"}, Installable: true, Status: "active",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOtherJSONIsNoEntry(t *testing.T) {
	for _, text := range []string{`[]`, `{"mcpServers":{}}`, `{"name":"package","version":"1.0.0"}`, `{"server":{"command":"npx"}}`} {
		if _, err := registry.ParseEntry([]byte(text)); !errors.Is(err, registry.ErrNotEntry) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzParseEntry(f *testing.F) {
	for _, tc := range oddities {
		f.Add(tc.document)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entry, err := registry.ParseEntry([]byte(text))
		if err != nil {
			return
		}
		if key := entry.Listing().SearchKey(); strings.ContainsAny(string(key), "\t\n") {
			t.Errorf("the key %q would break a row", key)
		}
		for _, c := range entry.Candidates {
			checkInvariants(t, c)
			c.Display(nil)
			record, err := c.Resolve(plausibleValues(c))
			if err == nil && record.Command != nil && !strings.Contains(resolved(record), c.Origin.Identifier) {
				t.Errorf("%s does not run %s", resolved(record), c.Origin.Identifier)
			}
		}
	})
}
