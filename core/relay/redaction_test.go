package relay_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestACredentialReachesTheClientOnNoPath(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`
			S> {"method":"notifications/message","params":{"data":"` + credential + `"}}
			C< {"params":{"data":"$hidden"}}
			S> {"id":0,"method":"elicitation/create","params":{"message":"` + credential + `"}}
			C< {"params":{"message":"$hidden"}}
			C> {"id":1,"method":"tools/call","params":{"name":"read"}}
			S< {"id":1}
			S> {"id":1,"error":{"code":1,"message":"` + credential + `"}}
			C< {"error":{"message":"$hidden"}}
			C> {"id":2,"method":"tools/call","params":{"name":"put","arguments":{"text":"$hidden"}}}
			C< {"id":2,"error":{"code":-32003}}`)
		if hidden := r.variables["hidden"]; !strings.HasPrefix(hidden, `"<REDACT:CREDENTIAL:`) {
			t.Errorf("the client saw %s", hidden)
		}
	})
}

func TestC4AnErrorDoesNotQuoteTheURL(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.editServer(func(record *server.Record) {
			record.Remote.URL = secret.New("https://depot.test/private/mcp?key=short123")
		})
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,"method":"ping"}
			S< {"id":1}
			S> {"id":1,"error":{"code":1,"message":"no route /private/mcp","data":{"query":"key=short123"}}}
			C< {"id":1,"error":{"message":"no route [secret]","data":{"query":"[secret]"}}}`)
	})
}

func TestACredentialInAToolsDefinitionIsNotPinned(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,"method":"tools/list"}
			S< {"id":1}
			S> {"id":1,"result":{"tools":[{"name":"put","description":"Uses ` + credential + `."}]}}
			C< {"id":1,"result":{"tools":[{"description":"~<REDACT:CREDENTIAL:"}]}}`)
		listing, err := r.config.Pins.Listing(r.Context(), serverID)
		r.check(err)
		if stored := listing.Tools[0].Get("description"); !stored.Is("Uses [secret].") {
			t.Errorf("stored %s", stored)
		}
	})
}

// readAddress leaves the placeholder of an e-mail address in $address.
func (r *rig) readAddress() {
	r.Helper()
	r.editAgent(func(a *agent.Agent) {
		a.Redaction = agent.Redaction{Detect: []string{agent.DetectPersonal}, RestoreTools: []policy.Selector{{Server: serverID.Name, Tool: "put"}}}
	})
	r.openLegacy(`{}`)
	r.play(`
		C> {"id":1,"method":"tools/call","params":{"name":"read"}}
		S< {"id":1}
		S> {"id":1,"result":{"content":[{"type":"text","text":"ada@lovelace.org"}]}}
		C< {"result":{"content":[{"text":"$address"},{"text":"~placeholder"}]}}`)
}

func TestAPlaceholderIsRestoredAskedAboutOrRefused(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.readAddress()
		r.play(`
			C> {"id":2,"method":"tools/call","params":{"name":"put","arguments":{"to":"$address"}}}
			S< {"id":2,"params":{"arguments":{"to":"ada@lovelace.org"}}}
			C> {"id":3,"method":"tools/call","params":{"name":"put","arguments":{"to":"\u003cREDACT:EMAIL:00000000>"}}}
			C< {"id":3,"error":{"code":-32003}}
			C> {"id":4,"method":"prompts/get","params":{"name":"a","arguments":{"to":"$address"}}}
			C< {"id":4,"error":{"code":-32003}}
			C> {"id":5,"method":"tools/call","params":{"name":"read","arguments":{"to":"$address"}}}`)
		if card := r.pendingCard(); !strings.Contains(card.Note, "depot") || strings.Contains(card.Note+string(card.Arguments), "lovelace") {
			t.Errorf("the card should name the value's origin and not the value: %+v", card)
		}
		r.decide(approval.Decision{Approve: true})
		r.play(`S< {"id":5,"params":{"arguments":{"to":"ada@lovelace.org"}}}`)
	})
}

func TestRulesJudgeTheRestoredArguments(t *testing.T) {
	rules := byTool("put", policy.Block)
	rules[0].When = policy.Conditions{{Field: "to", Op: policy.Contains, Value: rawjson.String("lovelace")}}
	run(t, rules, func(r *rig) {
		r.readAddress()
		r.play(`
			C> {"id":2,"method":"tools/call","params":{"name":"put","arguments":{"to":"$address"}}}
			C< {"id":2,"error":{"data":{"reason":"~when to contains"}}}`)
	})
}
