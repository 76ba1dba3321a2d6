package redact_test

import (
	"encoding/base64"
	"strings"
	"testing"
)

// chance is base64 in which some characters look like a cloud key.
var chance = "+AKIA" + strings.Repeat("Q7ZP", 4) + "/AB"

func TestMediaIsLeftAloneWhereverItStands(t *testing.T) {
	padding := strings.Repeat("A", 76-len(chance))
	wrapped := "iVBORw0KGg" + strings.Repeat("A", 66) + strings.Repeat("\r\n"+padding+chance, 3) + "\r\nAA=="
	for _, value := range []string{
		quote("data:image/png;base64,AAAA" + chance + chance),
		quote("![a chart](data:image/svg+xml;charset=utf-8;base64,AAAA" + chance + ")"),
		quote(`{"picture":"/9j/4AAQ` + chance + `"}`),
		strings.ReplaceAll(quote("iVBORw0KGgoA"+chance), "/", `\/`),
		quote(wrapped),
		`{"data":"` + strings.Repeat(chance, 8) + `","mimeType":"audio/L16"}`,
	} {
		if _, findings := redactor(detectAll).Message(result(t, `{"structuredContent":{"v":`+value+`}}`), "tools/call"); len(findings) > 0 {
			t.Errorf("%s: found %s", value, findings[0].Kind)
		}
	}
}

func TestWhatIsBesideMediaOrOnlyLikeItIsStillRedacted(t *testing.T) {
	key := chance[1:21]
	for text, want := range map[string]string{
		"data:image/png;base64,AAAA" + chance + " " + key:                           chance + " <TOKEN>",
		"iVBORw0KGg" + strings.Repeat("A", 66) + "\n" + key:                         "\n<TOKEN>",
		"data:text/plain," + key:                                                    "<TOKEN>",
		"https://h.test/" + strings.Repeat("a/", 100) + key:                         "<TOKEN>",
		"data:text/plain;base64," + base64.StdEncoding.EncodeToString([]byte(held)): "<CREDENTIAL>",
	} {
		if got := shown(t, redactor(detectAll), quote(text)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
	if _, findings := redactor(detectAll).Message(result(t, `{"structuredContent":{"data":"`+key+`"}}`), "tools/call"); len(findings) != 1 {
		t.Errorf("a key under \"data\" gave %d findings", len(findings))
	}
}
