package confine

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"github.com/toolgate/toolgate/core/server"
)

// Host is what the profiles need to know of this machine.
type Host struct {
	// Secrets are Toolgate's home, its key file, and whatever its files link to.
	Secrets []string
	// Binaries are the names by which Toolgate is started. They stay runnable.
	Binaries []string
	// Trusted are other files that Toolgate or the user runs or believes.
	Trusted []string
	// UserHome and Cache are the user's folders. They may be empty.
	UserHome, Cache string
	UID             int
	// Getenv reads Toolgate's own environment.
	Getenv func(name string) string
}

// Run is one run of an agent's runtime.
type Run struct {
	Workspace string
	// ReadOnly is set in the read-only lane.
	ReadOnly bool
	// State holds the files and folders that the runtime writes in either lane.
	// They must exist, and may lie in Toolgate's home.
	State []string
	// Readable holds what it must find in either lane, such as the folder of the
	// run's socket, which stays connectable. They too may lie in Toolgate's home.
	Readable []string
	// Listed and Shown are what the agent's file lets it write and read in the normal lane.
	Listed, Shown []string
}

// Local is one start of a local server.
type Local struct {
	Command   *server.Command
	Workspace string
	// Cache is the Dir of its [Cache], which must exist.
	Cache string
	// Dirs are the folders that it starts in or is pointed at, which may be projects.
	Dirs []string
	// Files are its program and the files among its arguments, free of links.
	Files []string
}

// Server returns the profile of a local server.
func (h Host) Server(local Local) Profile {
	command, workspace := local.Command, local.Workspace
	limits, named := command.Limits, named(command)
	p := Profile{NoNetwork: limits.NoNetwork, Dir: workspace}
	if len(named) > 0 {
		p.Strict, p.OnlySystem, p.Dir = true, true, named[0]
		p.add(Rule{Access: Private}, append(h.temporary(), h.UserHome)...)
		for i, folder := range named {
			rule := Rule{Access: ReadOnly, Fixed: true, Exempt: Holds(workspace, folder)}
			if i < len(limits.Folders) {
				rule.Access = Writable
			}
			p.add(rule, folder)
		}
	} else {
		p.add(Rule{Access: Private, Fixed: true}, h.downloads()...)
		p.add(Rule{Access: Writable}, ownPackages(local.Files)...)
		p.add(Rule{Access: Writable, Exempt: true}, local.Cache, workspace)
	}
	p.add(Rule{Access: ReadOnly, Fixed: true, AtMost: !p.Strict}, below(h.Cache, "toolgate")) // the bundles of certificates
	p.add(Rule{Access: Hidden, Fixed: true}, h.serverCaches())

	// These sockets start programs outside the sandbox. A server keeps only one
	// that an administrator pointed it at.
	p.add(Rule{Access: Hidden}, slices.Concat(h.containerSockets(), h.sessionSockets())...)
	if h.UID == 0 {
		p.add(Rule{Access: Hidden}, h.systemSockets()...)
	}
	own := func(name string) string { return valueOf(command, name) }
	p.add(Rule{Access: Writable}, slices.Concat(enginePaths(own), busPaths(own(sessionBus)), busPaths(own(systemBus)))...)
	p.NoAbstractSockets = (p.Strict || isAbstract(h.Getenv(sessionBus))) && !isAbstract(own(sessionBus))
	startup := slices.Concat(h.installations(command.Fallback), projectFiles(slices.Concat(local.Dirs, named, []string{workspace})))
	return h.guard(p, startup, limits.Folders)
}

// Runtime returns the profile of an agent's runtime.
func (h Host) Runtime(run Run) Profile {
	p := Profile{Strict: true, NoAbstractSockets: true, Dir: run.Workspace}
	home, workspace := ReadOnly, Writable
	if run.ReadOnly {
		home, workspace, run.Listed, run.Shown = Hidden, ReadOnly, nil, nil
	}
	p.add(Rule{Access: home}, h.UserHome)
	p.add(Rule{Access: Private}, slices.Concat(h.temporary(), h.downloads(), []string{h.Cache})...) // so that npx and uvx can download
	p.add(Rule{Access: Hidden, Fixed: true}, h.credentials()...)
	p.add(Rule{Access: Hidden}, slices.Concat(h.containerSockets(), h.sessionSockets(), h.systemSockets())...)
	p.add(Rule{Access: ReadOnly, Exempt: true}, run.Readable...)
	p.add(Rule{Access: Writable, Exempt: true}, run.State...)
	p.add(Rule{Access: ReadOnly, Fixed: true}, run.Shown...)
	p.add(Rule{Access: Writable, Fixed: true}, run.Listed...)
	p.add(Rule{Access: workspace, Fixed: true, Exempt: true}, run.Workspace)
	return h.guard(p, nil, run.Listed)
}

// guard adds what holds for every program. Start-up files, its own among them,
// are read-only unless a person has granted that very path.
func (h Host) guard(p Profile, startup, granted []string) Profile {
	startup = slices.DeleteFunc(append(h.startup(), startup...), func(name string) bool { return slices.Contains(granted, name) })
	p.add(Rule{Access: ReadOnly}, "/sys") // a control group's files kill and freeze its processes
	p.add(Rule{Access: ReadOnly, Fixed: true, Exempt: true}, h.Binaries...)
	p.add(Rule{Access: ReadOnly, Fixed: true, AtMost: true}, append(startup, h.Trusted...)...)
	p.add(Rule{Access: Secret, Fixed: true}, h.Secrets...)
	return p
}

func named(command *server.Command) []string {
	return slices.Concat(command.Limits.Folders, command.Limits.ReadFolders)
}

func (h Host) temporary() []string {
	return append(h.runtimeFolders(), "/tmp", "/var/tmp", "/dev/shm", h.Getenv("TMPDIR"))
}

// InContainer reports whether a server is left to its container's isolation.
// Its engine needs its socket or, without a daemon, privileges that a sandbox takes.
func InContainer(command *server.Command) (bool, error) {
	engine := slices.Contains([]string{"docker", "docker-compose", "podman", "podman-compose", "nerdctl"}, path.Base(command.Program))
	if engine && !command.Limits.IsZero() {
		return true, errors.New("a container is not held by Toolgate's limits on network and folders: use its engine's own, such as --network none and --volume")
	}
	return engine, nil
}

func valueOf(command *server.Command, name string) (value string) {
	for _, v := range command.Env {
		if v.Name == name {
			value = v.Value.Reveal()
		}
	}
	return value
}

// below gives a relative path, which no rule takes, if the folder is unknown.
func below(folder, name string) string { return path.Join(cmp.Or(folder, "."), name) }
