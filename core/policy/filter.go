package policy

// Filter narrows a server's tools, as a client's config can. The zero value leaves them all.
type Filter struct {
	// Limited is set if only the tools in Only may be used, which may be none.
	Limited bool     `json:"limited,omitzero"`
	Only    []string `json:"only,omitempty"`
	Blocked []string `json:"blocked,omitempty"`
}

// Rules returns the rules that apply a filter to a server. They only block, so
// the tools that remain are judged as they would be without them.
func (f Filter) Rules(server string) (rules []Rule) {
	if f.Limited {
		rules = append(rules, Rule{Tool: Selector{server, EveryTool}, Except: append([]string(nil), f.Only...), Verdict: Block})
	}
	for _, tool := range f.Blocked {
		rules = append(rules, Rule{Tool: Selector{server, tool}, Verdict: Block})
	}
	return rules
}
