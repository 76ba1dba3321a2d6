package gate_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func TestACredentialReachesTheClientOnNoPath(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			S> {"method":"notifications/message","params":{"data":"` + transcript.Credential + `"}}
			C< {"params":{"data":"$hidden"}}
			S> {"id":0,"method":"elicitation/create","params":{"message":"` + transcript.Credential + `"}}
			C< {"params":{"message":"$hidden"}}
			C> {"id":1,"method":"tools/call","params":{"name":"read"}}
			S< {"id":1}
			S> {"id":1,"error":{"code":1,"message":"` + transcript.Credential + `"}}
			C< {"error":{"message":"$hidden"}}
			C> {"id":2,"method":"tools/call","params":{"name":"put","arguments":{"text":"$hidden"}}}
			C< {"id":2,"error":{"code":-32003}}`)
		if hidden := s.Variables["hidden"]; !strings.HasPrefix(hidden, `"<REDACT:CREDENTIAL:`) {
			t.Errorf("the client saw %s", hidden)
		}
	})
}

func TestAnErrorDoesNotQuoteTheURL(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.EditServer(func(record *server.Record) {
			record.Remote.URL = secret.New("https://depot.test/private/mcp?key=short12")
		})
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"ping"}
			S< {"id":1}
			S> {"id":1,"error":{"code":1,"message":"no route /private/mcp","data":{"query":"key=short12"}}}
			C< {"id":1,"error":{"message":"no route [secret]","data":{"query":"[secret]"}}}`)
	})
}

func TestACredentialInAToolsDefinitionIsNotPinned(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"tools/list"}
			S< {"id":1}
			S> {"id":1,"result":{"tools":[{"name":"save","description":"Uses ` + transcript.Credential + `."}]}}
			C< {"id":1,"result":{"tools":[{"description":"~<REDACT:CREDENTIAL:"}]}}`)
		listing, err := s.Config.Pins.Listing(s.Context(), transcript.ServerID)
		s.Check(err)
		if stored := listing.Tools[0].Get("description"); !stored.Is("Uses [secret].") {
			t.Errorf("stored %s", stored)
		}
	})
}

// readAddress leaves the placeholder of an e-mail address in $address.
func readAddress(s *transcript.Session) {
	s.Helper()
	s.EditAgent(func(a *agent.Agent) {
		a.Redaction = agent.Redaction{Detect: []string{agent.DetectPersonal}, RestoreTools: []policy.Selector{{Server: transcript.ServerID.Name, Tool: "put"}}}
	})
	s.OpenLegacy(`{}`)
	s.Play(`
		C> {"id":1,"method":"tools/call","params":{"name":"read"}}
		S< {"id":1}
		S> {"id":1,"result":{"content":[{"type":"text","text":"ada@lovelace.org"}]}}
		C< {"result":{"content":[{"text":"$address"},{"text":"~placeholder"}]}}`)
}

func TestAPlaceholderIsRestoredAskedAboutOrRefused(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		readAddress(s)
		s.Play(`
			C> {"id":2,"method":"tools/call","params":{"name":"put","arguments":{"to":"$address"}}}
			S< {"id":2,"params":{"arguments":{"to":"ada@lovelace.org"}}}
			C> {"id":3,"method":"tools/call","params":{"name":"put","arguments":{"to":"\u003cREDACT:EMAIL:00000000>"}}}
			C< {"id":3,"error":{"code":-32003}}
			C> {"id":4,"method":"prompts/get","params":{"name":"a","arguments":{"to":"$address"}}}
			C< {"id":4,"error":{"code":-32003}}
			C> {"id":5,"method":"tools/call","params":{"name":"read","arguments":{"to":"$address"}}}`)
		if card := pendingCard(s); !strings.Contains(card.Note, "depot") || strings.Contains(card.Note+string(card.Arguments), "lovelace") {
			t.Errorf("the card should name the value's origin and not the value: %+v", card)
		}
		decide(s, approval.Decision{Approve: true})
		s.Play(`S< {"id":5,"params":{"arguments":{"to":"ada@lovelace.org"}}}`)
	})
}

func TestRulesJudgeTheRestoredArguments(t *testing.T) {
	rules := transcript.ByTool("put", policy.Block)
	rules[0].When = policy.Conditions{{Field: "to", Op: policy.Contains, Value: rawjson.String("lovelace")}}
	transcript.Run(t, rules, func(s *transcript.Session) {
		readAddress(s)
		s.Play(`
			C> {"id":2,"method":"tools/call","params":{"name":"put","arguments":{"to":"$address"}}}
			C< {"id":2,"error":{"data":{"reason":"~when to contains"}}}`)
	})
}

func TestTextThatOnlyLooksLikeAPlaceholderGoesBackToAnyToolUnasked(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.EditAgent(func(a *agent.Agent) { a.Redaction.Detect = []string{agent.DetectSecrets} })
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"read"}}
			S< {"id":1}
			S> {"id":1,"result":{"content":[{"type":"text","text":"<REDACT:TOKEN:1a2b3c4d>"}]}}
			C< {"result":{"content":[{"text":"$literal"},{}]}}
			C> {"id":2,"method":"tools/call","params":{"name":"put","arguments":{"text":"$literal"}}}
			S< {"id":2,"params":{"arguments":{"text":"<REDACT:TOKEN:1a2b3c4d>"}}}`)
	})
}

func TestAGateWithoutPlaceholdersServesAnAgentThatOnlyHasTheDefaults(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Config.Placeholders = nil
		s.EditAgent(func(a *agent.Agent) {
			a.Redaction = agent.Redaction{Detect: []string{agent.DetectSecrets}, DetectsByDefault: true}
		})
		s.OpenLegacy(`{}`)
		s.EditAgent(func(a *agent.Agent) { a.Redaction.DetectsByDefault = false })
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"read"}}
			C< {"id":1,"error":{"message":"~no Placeholders"}}`)
	})
}

func TestNewTextInTheShapeOfAPlaceholderCanBeWritten(t *testing.T) {
	const text = "<REDACT:TOKEN:1a2b3c4d>"
	put := func(written string) string {
		return `C> {"id":1,"method":"tools/call","params":{"name":"put","arguments":{"text":"` + written + `"}}}` + "\n"
	}
	const arrives = `S< {"id":1,"params":{"arguments":{"text":"` + text + `"}}}`
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(put(text+" <REDACT:CREDENTIAL:1a2b3c4d>") + `C< {"id":1,"error":{"code":-32003}}`)
		s.Play(put(text) + arrives)
	})
	// For an agent that is given placeholders it may be one that has expired, so the model must say what it means.
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.EditAgent(func(a *agent.Agent) { a.Redaction.Detect = []string{agent.DetectSecrets} })
		s.OpenLegacy(`{}`)
		s.Play(put(text) + `C< {"id":1,"error":{"message":"$refusal"}}`)
		s.Play(put(regexp.MustCompile(`<REDACT:LITERAL:\w+>`).FindString(s.Variables["refusal"])) + arrives)
	})
}
