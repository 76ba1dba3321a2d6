package server_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func environmentOf(pairs ...string) server.Environment {
	return func(v server.LiveVariable) (string, bool) {
		for _, pair := range pairs {
			if value, found := strings.CutPrefix(pair, v.Name+"="); found {
				return value, true
			}
		}
		return "", false
	}
}

func liveCommand() server.Record {
	command := server.NewCommand([]string{"srv", "--db=${DB}", "${MODE}", "${OTHER}"})
	command.Env = []server.Variable{
		{Name: "KEY", Value: secret.New("${A_LONG_NAME_FOR_A_KEY}"), Secret: true}, {Name: "DEBUG", Value: secret.New("${DEBUG}")},
	}
	command.Live.Variables = []server.LiveVariable{
		{Name: "DB"},
		{Name: "A_LONG_NAME_FOR_A_KEY", Secret: true},
		{Name: "DEBUG", IfUnset: server.Omit},
		{Name: "MODE", IfUnset: server.UseDefault, Default: secret.New("slow")},
		{Name: "UNUSED"},
	}
	return server.Record{ID: server.ID{Agent: "a", Name: "db"}, Status: server.Local, Command: &command}
}

func TestALiveValueIsPlacedOnceAndOnlyWhereItIsNamed(t *testing.T) {
	stored := liveCommand()
	filled := stored.Fill(environmentOf("DB=${MODE}", "A_LONG_NAME_FOR_A_KEY=plain words as a key", "OTHER=x"))
	if diff := cmp.Diff([]string{"srv", "--db=${MODE}", "slow", "${OTHER}"}, filled.Command.Words()); diff != "" || filled.Usable() != nil {
		t.Errorf("%v\n%s", filled.Usable(), diff)
	}
	if len(filled.Command.Env) != 1 || len(filled.Secrets()) != 1 || filled.Secrets()[0].Reveal() != "plain words as a key" {
		t.Errorf("got %d variables and %d secrets, want only the key", len(filled.Command.Env), len(filled.Secrets()))
	}
	if stored.Command.Getenv("KEY") != "${A_LONG_NAME_FOR_A_KEY}" || len(stored.Sensitive()) > 0 {
		t.Error("the stored record has changed, or its reference counts as a secret")
	}
	if empty := stored.Fill(environmentOf("DB=", "A_LONG_NAME_FOR_A_KEY=", "MODE=")); empty.Usable() != nil || empty.Command.Words()[2] != "" {
		t.Errorf("an empty value was not passed on: %v", empty.Usable())
	}
}

func TestAServerWithoutALiveValueNamesItAndTheRemedy(t *testing.T) {
	for where, environment := range map[string]server.Environment{"there is no value here": environmentOf("A_LONG_NAME_FOR_A_KEY=k"), "gateway": nil} {
		err := liveCommand().Fill(environment).Usable()
		if err == nil || !strings.Contains(err.Error(), "${DB}") || !strings.Contains(err.Error(), where) || len(problem.Remedies(err)) == 0 {
			t.Errorf("got %v, want an error with %q", err, where)
		}
	}
}

func TestTheDigestFollowsTheValuesAndTheSalt(t *testing.T) {
	digest := func(salt, db string) string {
		return liveCommand().Bound(nil, secret.New(salt)).Fill(environmentOf("DB="+db, "A_LONG_NAME_FOR_A_KEY=k")).LiveDigest()
	}
	if first := digest("s", "test"); first != digest("s", "test") || first == digest("s", "prod") || first == digest("t", "test") {
		t.Error("the digest must depend on exactly the values and the salt")
	}
}

func TestWhatIsStoredNeverFollowsALiveURLToAnotherOrigin(t *testing.T) {
	const key = "k3J9x7Qm2Vb8Zt5Lw1Np"
	for _, c := range []struct {
		name, url, token, header, first, then string
		refused                               bool
	}{
		{"a stored token", "${U}", key, "", "https://a.test/mcp", "https://b.test/mcp", true},
		{"another port", "https://a.test:${U}/mcp", key, "", "443", "8443", true},
		{"a value that ends the host", "https://a.test${U}", key, "", "/mcp", ".b.test/mcp", true},
		{"a stored header", "https://${U}/mcp", "", key, "a.test", "b.test", true},
		{"a key in the query", "${U}/mcp?api_key=" + key, "", "", "https://a.test", "https://b.test", true},
		{"another path", "${U}", key, "", "https://a.test/mcp", "https://a.test/v2", false},
		{"a live path", "https://a.test/${U}", key, "", "mcp", "@b.test/", false},
		{"a live token", "${U}", "${T}", "json", "https://a.test/mcp", "https://b.test/mcp", false},
	} {
		remote := &server.Remote{URL: secret.New(c.url), Token: secret.New(c.token), Live: server.Live{Variables: []server.LiveVariable{{Name: "U"}, {Name: "T"}}}}
		if c.header != "" {
			remote.Headers = []server.Header{{Name: "X-Any", Value: secret.New(c.header)}}
		}
		stored := server.Record{Status: server.Connected, Remote: remote}.Bound(environmentOf("U="+c.first), secret.New("salt"))
		if err := stored.Fill(environmentOf("U="+c.first, "T=t")).Usable(); err != nil {
			t.Errorf("%s: at its own address: %v", c.name, err)
		}
		if err := stored.Fill(environmentOf("U="+c.then, "T=t")).Usable(); (err != nil) != c.refused {
			t.Errorf("%s: got %v", c.name, err)
		}
		if _, found, err := stored.WithStored("U", secret.New(c.then)); !found || (err != nil) != c.refused {
			t.Errorf("%s: storing the value gave %v", c.name, err)
		}
	}
}

func TestALiveValueCannotAddAHeader(t *testing.T) {
	remote := &server.Remote{URL: secret.New("https://a.test/mcp"), Headers: []server.Header{{Name: "X-Team", Value: secret.New("${T}")}}}
	remote.Live.Variables = []server.LiveVariable{{Name: "T"}}
	if err := (server.Record{Status: server.Connected, Remote: remote}).Fill(environmentOf("T=a\r\nHost: b")).Usable(); err == nil {
		t.Error("a value with a line break was accepted")
	}
}
