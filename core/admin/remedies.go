package admin

import (
	"cmp"
	"slices"

	"github.com/toolgate/toolgate/core/problem"
)

// parameterOf has the options of remedies that go by another name in the methods' parameters.
// An empty name stands for an option that no method has.
var parameterOf = map[string]problem.Option{
	"agent":               {Name: "agent_id"},
	"token_stdin":         {Name: "bearer"},
	"header":              {Name: "headers"},
	"client_secret_stdin": {Name: "client_secret"},
	"client_auth":         {Name: "oauth.client.method"},
	"scope":               {Name: "oauth.scopes"},
	"provider":            {Name: "oauth.preset"},
	"authorize_param":     {Name: "oauth.params"},
	"resource":            {Name: "oauth.resource"},
	"audience":            {Name: "oauth.audience"},
	"issuer":              {Name: "oauth.issuer"},
	"token_endpoint":      {Name: "oauth.token_endpoint"},
	"redirect_uri":        {Name: "oauth.redirect_uri"},
	"assume_s256":         {Name: "oauth.assume_s256"},
	"use_id_token":        {Name: "oauth.use_id_token"},
	"no_offline_access":   {Name: "oauth.no_offline_access"},
	"folder":              {Name: "limits.folders"},
	"read_folder":         {Name: "limits.read_folders"},
	"allow_host":          {Name: "limits.allow_hosts"},
	"no_network":          {Name: "limits.no_network"},
	"project":             {Name: "limits.project", Value: "true"},
	"no_project":          {Name: "limits.project", Value: "false"},
	"unconfined":          {Name: "limits.unconfined"},

	"home": {}, "arg": {}, "dry_run": {}, "complete": {}, "reset": {},
}

// localOptions use the files, the browser or the terminal of a command's own machine.
var localOptions = []string{"token_file", "client_key_file", "header_file", "header_command", "set_file", "no_browser", "verbose"}

// ForAPI returns the remedies that a caller of the methods can follow, with their options named as the parameters are.
func ForAPI(remedies ...problem.Remedy) (usable []problem.Remedy) {
	for _, remedy := range remedies {
		if slices.ContainsFunc(remedy.Options, func(o problem.Option) bool { return slices.Contains(localOptions, o.Name) }) {
			continue
		}
		options := remedy.Options
		remedy.Options = nil
		for _, option := range options {
			if parameter, differs := parameterOf[option.Name]; differs {
				option = problem.Option{Name: parameter.Name, Value: cmp.Or(parameter.Value, option.Value)}
			}
			if option.Name != "" && remedy.Action != problem.ListApprovals { // That method lists all requests unless it is told otherwise.
				remedy.Options = append(remedy.Options, option)
			}
		}
		usable = append(usable, remedy)
	}
	return usable
}
