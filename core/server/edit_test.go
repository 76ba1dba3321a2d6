package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// commandOf reads variables and arguments, as in "A=1 B=2 -- one two".
func commandOf(line string) *server.Command {
	variables, args, _ := strings.Cut(line, "-- ")
	command := server.NewCommand(strings.Fields("run " + args))
	for text := range strings.FieldsSeq(variables) {
		variable, _ := server.ParseVariable(text, nil)
		command.Env = append(command.Env, variable)
	}
	return &command
}

func lineOf(c *server.Command) (line string) {
	for _, v := range c.Env {
		line += v.Name + "=" + v.Value.Reveal() + " "
	}
	return line + "-- " + strings.Join(c.Words()[1:], " ")
}

func variable(name, value string) server.Edit {
	return server.Edit{Part: server.VariablePart, Name: name, Value: secret.New(value)}
}

func argument(action server.EditAction, number int, value string) server.Edit {
	return server.Edit{Part: server.ArgumentPart, Action: action, Number: number, Value: secret.New(value)}
}

func TestEditsOfACommandGoByItsNumbersAsTheyWere(t *testing.T) {
	const before = "A=1 B=2 -- one two three"
	for want, edits := range map[string][]server.Edit{
		"A=x B=2 C= -- one two three":  {variable("A", "x"), variable("C", "")},
		"B=2 -- one two three":         {{Part: server.VariablePart, Name: "A", Action: server.Remove}},
		"A=1 B=2 -- x y two z w":       {argument(server.Remove, 1, ""), argument(server.Insert, 2, "x"), argument(server.Insert, 2, "y"), argument("", 3, "z"), argument(server.Insert, 0, "w")},
		"has no argument 4":            {argument("", 4, "x")},
		"has no argument 5":            {argument(server.Insert, 5, "x")},
		"has no argument 0":            {argument(server.Remove, 0, "")},
		"has no argument -1":           {argument("", -1, "x")},
		"the same argument is named":   {argument("", 1, "x"), argument(server.Remove, 1, "")},
		"has no such variable":         {{Part: server.VariablePart, Name: "canary", Action: server.Remove}},
		"with no space":                {variable("canary B", "x")},
		"and no headers":               {{Part: server.HeaderPart, Name: "X"}},
		"NUL":                          {variable("A", "canary\x00")},
		"shorter than 128 KiB":         {variable("A", strings.Repeat("x", 128<<10))},
		"a change sets or removes, or": {{Part: server.VariablePart, Name: "A", Action: server.Insert}},
	} {
		stored := server.Record{Command: commandOf(before)}
		edited, err := stored.Edited(edits)
		got := fmt.Sprint(err)
		if err == nil {
			got = lineOf(edited.Command)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "canary") || lineOf(stored.Command) != before {
			t.Errorf("got %q, want %q; the original is now %q", got, want, lineOf(stored.Command))
		}
	}
}

func TestAValueThatReplacesASecretIsSecretAndOneThatIsReplacedGivesNoMoreAccess(t *testing.T) {
	command := commandOf("TEAM=red -- blue /srv /opt")
	command.Author, command.Env[0].Secret = server.Publisher, true
	command.Declared, command.Typed = []secret.Text{secret.New("blue")}, []secret.Text{secret.New("/srv\n/opt")}
	edited, err := server.Record{Command: command}.Edited([]server.Edit{variable("TEAM", "green"), argument("", 1, "pink"), argument("", 2, "/srv/sub")})
	if err != nil {
		t.Fatal(err)
	}
	var typed []string
	for _, value := range edited.Command.Typed {
		typed = append(typed, value.Reveal())
	}
	if got, want := fmt.Sprint(edited.Masked().Command, edited.Masked().Env, typed), "[run [secret] /srv/sub /opt] [{TEAM [secret]}] [/opt green pink /srv/sub]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSettingALiveVariableStoresItWhereverItIsUsed(t *testing.T) {
	command := commandOf("KEY=${TEAM} -- --team=${TEAM} ${DIR}")
	command.Live.Variables = []server.LiveVariable{{Name: "TEAM"}, {Name: "DIR"}}
	edited, err := server.Record{Command: command}.Edited([]server.Edit{variable("TEAM", "red")})
	if got := lineOf(edited.Command); err != nil || got != "KEY=red -- --team=red ${DIR}" || server.References(edited.LiveVariables()) != "${DIR}" {
		t.Errorf("got %q with %v live, %v", got, edited.LiveVariables(), err)
	}
}

func TestTheAuthorizationHeaderIsABearerServersTokenAndNeverReplacesASignIn(t *testing.T) {
	edit := []server.Edit{{Part: server.HeaderPart, Name: "authorization", Value: secret.New("Bearer new")}}
	for auth, want := range map[server.Auth]string{server.AuthBearer: "new 0 <nil>", server.AuthNone: "old 1 <nil>", server.AuthOAuth: "old 0 server  is sent its sign-in"} {
		edited, err := server.Record{Remote: &server.Remote{Auth: auth, Token: secret.New("old")}}.Edited(edit)
		if got := fmt.Sprintln(edited.Remote.Token.Reveal(), len(edited.Remote.Headers), err); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", auth, got)
		}
	}
}

func TestANewVersionKeepsTheEditsOfTheOldOne(t *testing.T) {
	const base = "A=1 B=2 -- -y pkg@1 --mode fast /srv"
	for _, tt := range []struct{ name, edited, next, given, want string }{
		{name: "nothing edited", edited: base, next: "A=3 -- pkg@2 --new", want: "A=3 -- pkg@2 --new"},
		{name: "variables", edited: "A=x C=y -- -y pkg@1 --mode fast /srv", next: "A=3 B=2 D=4 -- -y pkg@2 --mode fast /srv", want: "D=4 A=x C=y -- -y pkg@2 --mode fast /srv"},
		{name: "beside the package", edited: "A=1 B=2 -- -y pkg@1 --own --mode slow /srv --last", next: "A=1 B=2 -- -y pkg@2 --mode fast --new /srv", want: "A=1 B=2 -- -y pkg@2 --own --mode slow --new /srv --last"},
		{name: "both change one", edited: "A=1 B=2 -- -y pkg@1 --mode slow", next: "A=1 B=2 -- -y pkg@2 --mode quick /srv", want: "A=1 B=2 -- -y pkg@2 --mode slow"},
		{name: "both add the same", edited: base + " --safe", next: "A=1 B=2 -- -y pkg@2 --mode fast /srv --safe", want: "A=1 B=2 -- -y pkg@2 --mode fast /srv --safe"},
		{name: "a value given with the upgrade", edited: "A=x B=2 -- -y pkg@1 --mode slow /srv", next: "A=given B=2 -- -y pkg@2 --mode given /srv", given: "given", want: "A=given B=2 -- -y pkg@2 --mode given /srv"},
	} {
		merged := commandOf(tt.next).WithEditsOf(commandOf(base), commandOf(tt.edited), []secret.Text{secret.New("pkg@2"), secret.New(tt.given)})
		if got := lineOf(&merged); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestAReferenceIsStoredOnlyIfSomethingFillsItIn(t *testing.T) {
	record := server.Record{Command: commandOf("A=${LIVE} OWN=1 -- one")}
	record.Command.Live.Variables = []server.LiveVariable{{Name: "LIVE"}}
	for _, e := range []server.Edit{variable("B", "${LIVE}"), variable("B", "pa$$word{1}"), argument("", 1, "${OWN}")} {
		if _, err := record.Edited([]server.Edit{e}); err != nil {
			t.Errorf("%s: %v", e.Value.Reveal(), err)
		}
	}
	for _, e := range []server.Edit{variable("A", "${OTHER}"), variable("A", "x ${env:LIVE}"), variable("LIVE", "${LIVE}"), argument("", 1, "${OTHER:-1}")} {
		if _, err := record.Edited([]server.Edit{e}); err == nil || !strings.Contains(err.Error(), "the reference itself would be stored") {
			t.Errorf("%s: got %v", e.Value.Reveal(), err)
		}
	}
}
