package redact_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may still override these
	_ = flag.Set("rapid.checks", "1000")
	os.Exit(m.Run())
}

var withPattern = agent.Redaction{
	Detect:   detectAll.Detect,
	Patterns: []agent.Pattern{{Name: "staff", Regexp: regexp.MustCompile(`E-.|.>$`)}},
}

var fragments = rapid.OneOf(rapid.StringN(0, 4, -1), rapid.SampledFrom([]string{
	token, privateKey, quote(privateKey), "ada@example.com", "+44 20 7946 0958", "4111111111111111", "DE89370400440532013000", "E-",
	"<REDACT:TOKEN:1a2b3c4d>", "<REDACT:TOKEN:", "REDACT:A:1a2b3c4d", "1a2b3c4d>", "<", ">", " ", "\n", `\`, `\n`, `\u0041`, `\ud83d`, `"`, "😀",
}))

// spell quotes text with a random choice of escapes.
func spell(t *rapid.T, text string) string {
	every := rapid.IntRange(1, 30).Draw(t, "escape every")
	var out strings.Builder
	for i, r := range []rune(text) {
		if (i+1)%every != 0 {
			plain := quote(string(r))
			out.WriteString(plain[1 : len(plain)-1])
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&out, `\u%04X`, unit)
		}
	}
	return `"` + out.String() + `"`
}

func drawText(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(fragments, 0, 8).Draw(t, "text"), "")
}

func checkRoundTrip(t fataler, quoted string) {
	t.Helper()
	got, findings := redactor(withPattern).Message(result(t, `{"v":{`+quoted+`:`+quoted+`}}`), "other")
	restored, err := restore(got.Body.Get("v"), findings)
	if err != nil || len(restored.Object()) != 1 {
		t.Fatalf("%s became %s: %v", quoted, got.Raw, err)
	}
	want, _ := rawjson.Value(quoted).Text()
	if value, _ := restored.Object()[0].Value.Text(); value != want || restored.Object()[0].Name() != want {
		t.Fatalf("%s came back as %s", quoted, restored)
	}
}

func TestRedactThenRestoreIsTheIdentity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkRoundTrip(t, spell(t, drawText(t))) })
}

func TestACredentialNeverGetsThrough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settings := rapid.SampledFrom([]agent.Redaction{{}, withPattern}).Draw(t, "settings")
		text := drawText(t) + held + drawText(t) + strings.Repeat("\n", rapid.IntRange(0, 600).Draw(t, "lines"))
		if rapid.Bool().Draw(t, "nested") {
			text = spell(t, text)
		}
		if got := shown(t, redactor(settings), spell(t, text)); !strings.Contains(got, "<CREDENTIAL>") || strings.Contains(got, held) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	for _, seed := range []string{token, privateKey, "a://b:c@d.ef", "+1 (415) 555-2671", "GB82 WEST 1234 5698 7654 32", `E-\u00e9`, "REDACT:A:12345678"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if redactor(detectAll).ContainsCredential(rawjson.String(text)) {
			t.Skip("a credential is not restored")
		}
		checkRoundTrip(t, quote(text))
	})
}

// A pattern switches off the quick check that spares most messages the walk through their strings.
func TestTheQuickCheckMissesNoSecret(t *testing.T) {
	thorough := detectSecrets
	thorough.Patterns = []agent.Pattern{{Name: "never", Regexp: regexp.MustCompile(`\b\B`)}}
	values := rapid.SampledFrom([]string{
		token, "AKIA" + "Q7ZP2M4XW6RB3TJN", "whsec_" + keyLine[:24], "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiJhZGEifQ.c2lnbmF0dXJl", privateKey,
		"db://ada:hunter2@h", `"SecretAccessKey":` + "\t\"" + keyLine[:40] + `"`, "AWS_SECRET_ACCESS_KEY=" + keyLine[:40], "REDACT:A:1a2b3c4d",
	})
	around := rapid.SliceOfN(rapid.SampledFrom([]string{" ", "\n", "\t", `"`, `\`, "<", "é", "😀", "%20", "_", "-", "=", "words and ", strings.Repeat("a", 17), strings.Repeat("b", 1100)}), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(around.Draw(t, "before"), "") + values.Draw(t, "value") + strings.Join(around.Draw(t, "after"), "")
		for range rapid.IntRange(1, 3).Draw(t, "layers") {
			marshalled, _ := json.Marshal(text)
			text = rapid.SampledFrom([]string{quote(text), string(marshalled), strings.ReplaceAll(quote(text), "/", `\/`), spell(t, text)}).Draw(t, "spelling")
		}
		if got, want := shown(t, redact.New(redact.Options{Settings: detectSecrets}), text), shown(t, redactor(thorough), text); got != want {
			t.Fatalf("%s became %q, want %q", text, got, want)
		}
	})
}

func TestATokenIsFoundAtEveryOffset(t *testing.T) {
	for n := range 40 {
		for _, before := range []string{strings.Repeat(" ", n), strings.Repeat("zZ9", n) + "_", strings.Repeat("a", n) + "é", strings.Repeat("b", n) + "/"} {
			if got := shown(t, redactor(detectSecrets), quote(before+"AKIA"+"Q7ZP2M4XW6RB3TJN")); got != before+"<TOKEN>" {
				t.Errorf("got %q", got)
			}
		}
	}
}

func TestATokenIsFoundBesideBase64OfAnyLength(t *testing.T) {
	for _, size := range []int{1 << 10, 15 << 10, 17 << 10, 1 << 20} {
		data := randomBase64(size)
		image := `{"type":"image","mimeType":"image/png","data":"` + data + `"}`
		for content, want := range map[string]int{
			image: 0,
			image + `,{"type":"text","text":"` + token + `"}`:            1,
			`{"type":"text","text":"` + data + " " + token + `"}`:        1,
			`{"type":"text","text":"` + data + "/" + token + data + `"}`: 1,
		} {
			got, findings := redactor(detectSecrets).Message(result(t, `{"content":[`+content+`]}`), "tools/call")
			if len(findings) != want || strings.Contains(string(got.Raw), token) || !strings.Contains(string(got.Raw), data) {
				t.Errorf("beside %d bytes of base64, %d values were found, want %d and the base64 unchanged", size, len(findings), want)
			}
		}
	}
}

// The quick check reads a long text in blocks and parts, whose edges must hide nothing.
func TestASecretIsFoundAtEveryOffsetAroundAPartsEdge(t *testing.T) {
	r := redact.New(redact.Options{Settings: detectSecrets})
	for _, value := range []string{
		quote(privateKey), quote("AWS_SECRET_ACCESS_KEY=" + keyLine[:40]), `"REDACT:A:1a2b3c4d"`, quote(token), `"\u0041KIA` + `Q7ZP2M4XW6RB3TJN"`,
	} {
		for _, edge := range []int{1 << 10, 32 << 10} {
			for size := edge - 160; size < edge+8; size++ {
				filler := `\n` + strings.Repeat(" ", size)
				m := result(t, `{"content":[{"type":"text","text":"`+filler+value[1:len(value)-1]+filler+`"}]}`)
				if _, findings := r.Message(m, "tools/call"); len(findings) != 1 {
					t.Fatalf("after %d bytes, %d values were found in %.40s", size, len(findings), value)
				}
			}
		}
	}
}
