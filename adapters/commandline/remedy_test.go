package commandline_test

import (
	"testing"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/problem"
)

func TestARemedyBecomesACommandThatCanBePasted(t *testing.T) {
	t.Setenv(commandline.AgentVariable, "")
	for want, remedy := range map[string]problem.Remedy{
		"close it with `chmod 700 '/a b'`":                      problem.Do("close it", problem.RunProgram, "", "chmod", "700", "/a b"),
		"read it with `toolgate logs docs`":                     problem.Do("read it", problem.ShowLog, "default", "docs"),
		"make one with `toolgate token create --agent default`": problem.Do("make one", problem.CreateToken, "default"),
		"check the URL":            problem.Advise("check the URL"),
		"give it with --client-id": problem.Advise("give it").Set("client_id", ""),
		"remove it with `toolgate remove docs --agent nova`":          problem.Do("remove it", problem.RemoveServer, "nova", "docs"),
		"add it with `toolgate add docs --agent nova -- COMMAND`":     problem.Do("add it", problem.AddServer, "nova", "docs"),
		"allow it with `toolgate confine docs --folder '/a b; rm c'`": problem.Do("allow it", problem.ConfineServer, "", "docs").Set("folder", "/a b; rm c"),
	} {
		if got := commandline.WordRemedy(remedy); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheDefaultAgentIsNamedWhereTheEnvironmentNamesAnother(t *testing.T) {
	t.Setenv(commandline.AgentVariable, "nova")
	if got := commandline.Command(problem.Do("", problem.RemoveServer, "default", "docs")); got != "toolgate remove docs --agent default" {
		t.Errorf("got %q", got)
	}
}
