package manifest

import (
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
)

// PassedVariable is a live variable that a gated entry must hand on to its relay.
type PassedVariable struct {
	server.LiveVariable
	// Reference is the text that the client expands, as the entry had it. If it is empty, the client's usual form is used.
	Reference string
}

// variableUse is how an entry in use asks its client for an input's value.
type variableUse struct {
	// reference is the text that the client expands. It is empty if the entry only names the variable.
	reference string
	// byName is set if the entry lists the variable among those to pass on. With neither, the server inherits it.
	byName     bool
	ifUnset    server.IfUnset
	fallback   string
	clientOnly bool
}

// noteUse records how the entry asks for an input. One input has one value, so it refuses an entry whose uses differ.
func (r *entryParser) noteUse(name string, use variableUse) {
	if !r.InUse || r.FillsIn {
		return
	}
	use.byName = use.byName || slices.Contains(r.passedByName(), name)
	if use.byName || r.Syntax == Verbatim { // Only mcp-remote expands a reference there, from what it inherits.
		use.reference = ""
	}
	earlier, found := r.uses[name]
	if found && (earlier.fallback != use.fallback || earlier.clientOnly != use.clientOnly) {
		r.refuse(unsupportedSetting, "it uses "+server.Reference(name)+" in two ways, such as with two defaults: write it the same way each time")
	}
	if found && (earlier.reference != "" || use.reference == "") {
		return
	}
	if r.uses == nil {
		r.uses = map[string]variableUse{}
	}
	r.uses[name] = use
}

// keepLive marks the inputs that the client fills in at each start, and takes their present values out of those to store.
func (r *entryParser) keepLive() {
	if !r.Installable() || len(r.uses) == 0 {
		return
	}
	for i, input := range r.Inputs {
		use, found := r.uses[input.Name]
		if !found {
			continue
		}
		r.Inputs[i].Live = &server.LiveVariable{Name: input.Name, IfUnset: use.ifUnset, Default: input.Default, Secret: input.Secret, ClientOnly: use.clientOnly}
		if !input.Default.IsZero() {
			r.Inputs[i].Live.IfUnset = server.UseDefault
		}
		if r.Remote != nil && slices.ContainsFunc(strings.Fields(r.Withheld), func(pattern string) bool { return matchesName(pattern, input.Name) }) && use.reference != "" {
			r.refuse(unsupportedSetting, "its client keeps "+server.Reference(input.Name)+" from remote servers, and Toolgate would send it: use a variable of the server's own")
		}
	}
	template, _ := r.Resolve(nil) // If other inputs lack values, the entry is not taken over.
	for i, input := range r.Inputs {
		if input.Live == nil {
			continue
		}
		if why := r.whyStored(template, input.Name); why != "" {
			r.Inputs[i].Live = nil
			r.NotLive = append(r.NotLive, server.Reference(input.Name)+" is stored with its present value, since "+why)
			continue
		}
		r.Inputs[i].Present = r.Values[input.Name]
		delete(r.Values, input.Name)
		if use := r.uses[input.Name]; use.reference != "" || use.byName {
			if input.Live.HasSecretDefault() && strings.HasSuffix(use.reference, use.fallback+"}") {
				use.reference = strings.TrimSuffix(use.reference, use.fallback+"}") + "}"
			}
			r.Passed = append(r.Passed, PassedVariable{*input.Live, use.reference})
		}
	}
}

func matchesName(pattern, name string) bool {
	matched, _ := path.Match(pattern, strings.ToUpper(name)) // The patterns are constants.
	return matched
}

// whyStored says why an input's present value must be stored, if it must.
func (r *entryParser) whyStored(template server.Record, name string) string {
	isLiteral := func(p registry.Part) bool { return strings.Contains(p.Text.Reveal(), server.Reference(name)) }
	isIt := func(p registry.Part) bool { return p.Input == name }
	switch {
	case r.Remote != nil && slices.ContainsFunc(slices.Concat(r.Remote.SignIn.ClientID, r.Remote.SignIn.ClientSecret), isIt):
		return "the sign-in is renewed without the client"
	case template.Command != nil && scan.ChoosesPackage(template, name):
		return "it chooses the package, which is locked"
	case strings.HasPrefix(strings.ToUpper(name), "TOOLGATE_") && r.uses[name].reference == "":
		return "it would apply to Toolgate too"
	case slices.ContainsFunc(r.Parts(), isLiteral):
		return "the entry also has that as plain text"
	}
	return ""
}
