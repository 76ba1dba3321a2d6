package server

import "github.com/toolgate/toolgate/core/problem"

// Options returns the limits as the options of a remedy.
func (l Limits) Options() (options []problem.Option) {
	add := func(name string, values ...string) {
		for _, value := range values {
			options = append(options, problem.Option{Name: name, Value: value})
		}
	}
	add("folder", l.Folders...)
	add("read_folder", l.ReadFolders...)
	add("allow_host", l.AllowHosts...)
	if l.Project != nil && *l.Project {
		add("project", "")
	} else if l.Project != nil {
		add("no_project", "")
	}
	if l.NoNetwork {
		add("no_network", "")
	}
	if l.Unconfined {
		add("unconfined", "")
	}
	return options
}
