package redact_test

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

var notices = regexp.MustCompile(`\{"type":"text","text":"Toolgate replaced[^"]*do not save[^"]*"\}`)

// TestEachPlaceInTheProtocolIsRedactedAsFarAsItMayBe marks each value: KEPT is never touched, LINK loses
// only a credential, TEXT loses anything, and NOTICE is where the notice goes.
func TestEachPlaceInTheProtocolIsRedactedAsFarAsItMayBe(t *testing.T) {
	const block = `{"type":"text","text":"TEXT"}`
	for _, c := range []struct{ method, members string }{
		{"tools/call", `"id":"KEPT","result":{"content":[` + block + `,{"type":"image","data":"KEPT"},{"type":"resource_link","uri":"LINK","name":"TEXT"},` +
			`{"type":"resource","resource":{"text":"TEXT","blob":"KEPT"}},NOTICE],"_meta":{"progressToken":"KEPT","x":"TEXT"}}`},
		{"tools/call", `"id":1,"result":{"content":[NOTICE],"structuredContent":{"nextCursor":"TEXT","TEXT":[{"data":"TEXT","content":[]}]}}`},
		{"tools/call", `"id":1,"result":{"resultType":"input_required","requestState":"KEPT","inputRequests":{"KEPT":{"method":"elicitation/create",` +
			`"params":{"message":"TEXT","url":"LINK","requestedSchema":{"properties":{"LINK":{"enum":["LINK"]}}}}}}}`},
		{"tools/call", `"id":1,"result":{"task":{"taskId":"KEPT","statusMessage":"TEXT"},"requestState":{"a":"TEXT"}}`},
		{"tools/call", `"id":1,"error":{"code":1,"message":"TEXT","data":{"requestState":"TEXT"}},"debug":"TEXT"`},
		{"tasks/get", `"id":1,"result":{"taskId":"KEPT","result":{"content":[` + block + `,NOTICE]}}`},
		{"tasks/result", `"id":1,"result":{"c\u006fntent":[` + block + `,NOTICE],"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"KEPT"}}}`},
		{"tools/list", `"id":1,"result":{"nextCursor":"KEPT","tools":[{"name":"KEPT","description":"TEXT","inputSchema":{"name":"TEXT"}}]}`},
		{"prompts/list", `"id":1,"result":{"prompts":[{"name":"KEPT","arguments":[{"name":"KEPT","description":"TEXT"}]}]}`},
		{"prompts/get", `"id":1,"result":{"messages":[{"role":"user","content":` + block + `},{"content":{"type":"audio","data":"KEPT"}}]}`},
		{"resources/read", `"id":1,"result":{"contents":[{"uri":"LINK","text":"TEXT"},{"blob":"KEPT"}]}`},
		{"initialize", `"id":1,"result":{"instructions":"TEXT"}`},
		{"other", `"id":1,"result":["TEXT"]`},
		{"notifications/progress", `"method":"notifications/progress","params":{"progressToken":"KEPT","message":"TEXT"}`},
		{"notifications/message", `"method":"notifications/message","params":{"data":{"progressToken":"TEXT"}}`},
		{"sampling/createMessage", `"id":"KEPT","method":"sampling/createMessage","params":{"systemPrompt":"TEXT","messages":[{"content":[` +
			`{"type":"tool_use","id":"KEPT","name":"LINK","input":{"id":"TEXT"}}]}]}`},
	} {
		const both = held + " ada@example.com"
		template := `{"jsonrpc":"2.0",` + c.members + `}`
		sent := strings.NewReplacer("KEPT", both, "LINK", both, "TEXT", both, ",NOTICE", "", "NOTICE", "").Replace(template)
		want := strings.NewReplacer("KEPT", both, "LINK", "<CREDENTIAL> ada@example.com", "TEXT", "<CREDENTIAL> <EMAIL>").Replace(template)
		got, _ := redactor(detectAll).Message(parse(t, sent), c.method)
		if diff := cmp.Diff(want, notices.ReplaceAllString(brief(string(got.Raw)), "NOTICE")); diff != "" {
			t.Errorf("%s: %s", c.method, diff)
		}
	}
}

func TestEveryOtherByteStaysExact(t *testing.T) {
	const template = `{ "structuredContent" : {"n":9007199254740993, "f":1.50E+3,"card":4111111111111111,"s":"\u00e9\/\ud83d §\n"} %s}`
	got, findings := redactor(detectAll).Message(result(t, fmt.Sprintf(strings.Replace(template, "§", token, 1), "")), "tools/call")
	want := result(t, fmt.Sprintf(strings.Replace(template, "§", "<TOKEN>", 1), `,"content":["NOTICE"]`))
	if diff := cmp.Diff(string(want.Raw), notices.ReplaceAllString(brief(string(got.Raw)), `"NOTICE"`)); diff != "" || len(findings) != 1 {
		t.Errorf("%d findings: %s", len(findings), diff)
	}
}

func TestCredentialsAreFoundInEverySpellingAtEveryOffset(t *testing.T) {
	r := redactor(agent.Redaction{})
	slashed := strings.ReplaceAll(held, "/", `\/`)
	for _, spelling := range []string{
		held, slashed, strings.ReplaceAll(held, "+", `\u002B`), strings.ReplaceAll(slashed, `\`, `\\\`), strings.ReplaceAll(slashed, `\`, `\u005c`),
		strings.ReplaceAll(held, "n", `\\\\u006e`), strings.ReplaceAll(held, "n", `\\\u0075006e`), url.QueryEscape(held), url.PathEscape(held),
	} {
		for offset := range 40 {
			pad := strings.Repeat(".", offset)
			if got := shown(t, r, `"`+pad+spelling+`"`); got != pad+"<CREDENTIAL>" {
				t.Fatalf("%s became %q", spelling, got)
			}
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		if got := shown(t, r, quote(base64.StdEncoding.EncodeToString([]byte(user+held)))); !strings.Contains(got, "<CREDENTIAL>") {
			t.Errorf("base64 after %q became %q", user, got)
		}
	}
	if got := shown(t, r, quote(`DOMAIN\`+held)); got != `DOMAIN\<CREDENTIAL>` {
		t.Errorf("after a backslash: %q", got)
	}
}

func TestACredentialHasEightCharacters(t *testing.T) {
	for value, want := range map[string]string{"0123abc": "0123abc", "0123abcd": "<CREDENTIAL>", "0123456789abcdef": "<CREDENTIAL>", "pa\"ss\\nwörd\n01234": "<CREDENTIAL>"} {
		r := redact.New(redact.Options{Credentials: []secret.Text{secret.New(value)}})
		if got := shown(t, r, quote(value)); got != want {
			t.Errorf("%q became %q", value, got)
		}
	}
}

func TestAValueThatHoldsACredentialIsNotHandedOutForStoring(t *testing.T) {
	r := redact.New(redact.Options{Credentials: []secret.Text{secret.New(keyLine)}, Settings: detectAll})
	_, findings := r.Message(result(t, quote(privateKey)), "other")
	if len(findings) != 1 || findings[0].Kind != redact.Credential || !findings[0].Value.IsZero() {
		t.Errorf("findings: %v", findings)
	}
}

func TestACleanMessageCostsNoAllocation(t *testing.T) {
	m := result(t, `{"content":[{"type":"text","text":"line 1\nsaid \"hello\" at 12:30 \u003c"}]}`)
	for _, settings := range []agent.Redaction{{}, detectAll} {
		r := redactor(settings)
		if allocations := testing.AllocsPerRun(1000, func() {
			if got, findings := r.Message(m, "tools/call"); &got.Raw[0] != &m.Raw[0] || findings != nil {
				t.Fatal("the message was copied")
			}
		}); allocations > 0 {
			t.Errorf("%v: %v allocations", settings.Detect, allocations)
		}
	}
}

func TestPlaceholdersAreStablePerKeyAndValue(t *testing.T) {
	name := func(key, quoted string) string {
		_, findings := redact.New(redact.Options{Settings: detectAll, Key: []byte(key)}).Message(result(t, quoted), "other")
		return findings[0].Placeholder
	}
	first := name("one", `"a@b.io"`)
	if name("one", `"to \u0061@b.io"`) != first || name("two", `"a@b.io"`) == first || name("one", `"b@b.io"`) == first {
		t.Error("a placeholder depends on something other than key and value")
	}
}

func TestValuesWithOneShortDigestStayApart(t *testing.T) {
	sent := `{"u11500@example.com":1,"u68406@example.com":2}`
	got, findings := redactor(detectAll).Message(result(t, `{"v":`+sent+`}`), "other")
	if len(findings) != 2 || findings[0].Digest[:8] != findings[1].Digest[:8] {
		t.Fatalf("these values no longer collide: %v", findings)
	}
	if restored, err := restore(got.Body.Get("v"), findings); string(restored) != sent {
		t.Errorf("%s became %s, %v", got.Raw, restored, err)
	}
}

func TestAServerCannotPlantAPlaceholder(t *testing.T) {
	r := redactor(detectAll)
	_, hidden := r.Message(result(t, quote(token)), "other")
	planted := hidden[0].Placeholder
	sent := fmt.Sprintf(`{%q:"&lt;%s&gt;",%q:1}`, planted, strings.Trim(planted, "<>"), token)
	got, findings := r.Message(result(t, `{"v":`+sent+`}`), "other")
	if want := `{"<LITERAL>":"&lt;<LITERAL>&gt;","<TOKEN>":1}`; brief(string(got.Body.Get("v"))) != want {
		t.Errorf("got %s", got.Raw)
	}
	if restored, err := restore(got.Body.Get("v"), findings); string(restored) != sent {
		t.Errorf("restored %s, %v", restored, err)
	}
	if got, _ := r.Message(result(t, `{"content":[{"uri":"https://h.example/`+planted+`"}]}`), "tools/call"); strings.Contains(string(got.Raw), planted) {
		t.Errorf("in a link, got %s", got.Raw)
	}
	if got, findings := redactor(agent.Redaction{}).Message(result(t, `"\/`+planted+`"`), "other"); findings != nil {
		t.Errorf("with nothing to restore, got %s", got.Raw)
	}
}

func TestOneRedactorServesManyGoroutines(t *testing.T) {
	r := redact.New(redact.Options{Settings: detectAll})
	var group sync.WaitGroup
	for n := range 8 {
		m := result(t, quote(fmt.Sprintf("%d\nuser%[1]d@example.com", n)))
		group.Go(func() {
			for range 50 {
				if got, _ := r.Message(m, "other"); !strings.Contains(brief(string(got.Raw)), fmt.Sprintf(`"%d\n<EMAIL>"`, n)) {
					t.Errorf("got %s", got.Raw)
				}
			}
		})
	}
	group.Wait()
}

func TestHasPlaceholderSeesThroughEscapes(t *testing.T) {
	for text, want := range map[string]bool{
		`{"a":["x <REDACT:TOKEN:1a2b3c4d>"]}`:     true,
		`{"<REDACT:STAFF_ID:1a2b3c4d>":1}`:        true,
		`"\u003cREDACT:TOKEN:1a2b3c4d\u003e"`:     true,
		`"<\u0052EDACT\u003aTOKEN:1a2b3c4d>"`:     true,
		`"<REDACT:TOKEN:1a2b3c4>"`:                false,
		`"<REDACT:KIND:digest> or REDACT:"`:       false,
		`["<REDACT:TOKEN:","1a2b3c4d>","\u00e9"]`: false,
		``: false,
	} {
		if got := redact.HasPlaceholder(rawjson.Value(text)); got != want {
			t.Errorf("%s: %v", text, got)
		}
	}
}

func TestRestoreMakesNoDuplicateKey(t *testing.T) {
	_, findings := redactor(detectAll).Message(result(t, `"a@b.io"`), "other")
	if got, err := restore(rawjson.Value(`{"a@b.io":1,"`+findings[0].Placeholder+`":2}`), findings); err == nil {
		t.Errorf("got %s", got)
	}
}

func TestScrubHidesSecretsInText(t *testing.T) {
	secrets := []secret.Text{secret.New(held), secret.New("hunt"), secret.New("abc"), {}}
	got := redact.Scrub("abc: "+url.QueryEscape(held)+" "+strings.ReplaceAll(held, "/", `\/`)+` hunt\`, secrets)
	if want := `abc: [secret] [secret] [secret]\`; got != want {
		t.Errorf("got %q", got)
	}
}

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

func TestAServersOutputLosesAllThatItsSettingsMask(t *testing.T) {
	const harmless = "@modelcontextprotocol/server-postgres"
	command := server.NewCommand([]string{"npx", "-y", harmless, "--dsn", "app:ZZpw@tcp(localhost:3306)/db", "--conn", "Server=x;Password=ZZ pw;ZZ", "--auth", "admin:ZZ"})
	for _, v := range [][2]string{
		{"HOOK", "https://hooks.example.com/services/T0/ZZXXabcdEFGH1234"},
		{"DB", "jdbc:oracle:thin:scott/ZZtiger@localhost:1521/x"},
		{"MY_PIN", "4821"},
		{"DB_PASSWORD", "root"},
		{"DB_PORT", "5432"},
	} {
		command.Env = append(command.Env, server.Variable{Name: v[0], Value: secret.New(v[1])})
	}
	printed := command.Words()
	for _, v := range command.Env {
		printed = append(printed, v.Name+"="+v.Value.Reveal(), `{"`+v.Name+`":"`+v.Value.Reveal()+`"}`)
	}
	got := redact.OutputScrubber(server.Record{Command: &command})(strings.Join(printed, " ") + " pin 4821, password ZZtiger, in /root/app")
	if strings.Contains(got, "ZZ") || strings.Contains(got, "4821") || strings.Count(got, "root") != 1 || !strings.Contains(got, harmless) || !strings.Contains(got, "DB_PORT=5432") {
		t.Errorf("got %s", got)
	}
}
