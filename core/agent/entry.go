package agent

import "github.com/toolgate/toolgate/core/problem"

// CheckEntry keeps an agent from using another's entry in a client's config, and
// with it that agent's servers and rules. running is the agent that the process
// was started for, if any, and named is the one that the entry names.
func CheckEntry(running, named string) error {
	if running != "" && running != named {
		return problem.New(problem.Denied, "this entry is another agent's")
	}
	return nil
}
