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
	// Listed are the folders that the agent's file lets it write in the normal lane.
	Listed []string
}

// Server returns the profile of a local server.
func (h Host) Server(command *server.Command, workspace string) Profile {
	limits := command.Limits
	p := Profile{NoNetwork: limits.NoNetwork, Dir: workspace}
	if named := slices.Concat(limits.Folders, limits.ReadFolders); len(named) > 0 {
		p.Strict, p.OnlySystem, p.Dir = true, true, named[0]
		p.add(Rule{Access: Private}, append(h.temporary(), h.UserHome)...)
		p.add(Rule{Access: ReadOnly}, below(h.Cache, "toolgate")) // the bundles of certificates
		for i, folder := range named {
			rule := Rule{Access: ReadOnly, Fixed: true, Exempt: Holds(workspace, folder)}
			if i < len(limits.Folders) {
				rule.Access = Writable
			}
			p.add(rule, folder)
		}
	} else {
		p.add(Rule{Access: Writable, Exempt: true}, workspace)
	}

	// These sockets start programs outside the sandbox. A server keeps only one
	// that an administrator pointed it at.
	p.add(Rule{Access: Hidden}, slices.Concat(h.containerSockets(), h.sessionSockets())...)
	if h.UID == 0 {
		p.add(Rule{Access: Hidden}, h.systemSockets()...)
	}
	own := func(name string) string { return valueOf(command, name) }
	p.add(Rule{Access: Writable}, slices.Concat(enginePaths(own), busPaths(own(sessionBus)), busPaths(own(systemBus)))...)
	p.NoAbstractSockets = (p.Strict || isAbstract(h.Getenv(sessionBus))) && !isAbstract(own(sessionBus))
	return h.guard(p)
}

// Runtime returns the profile of an agent's runtime.
func (h Host) Runtime(run Run) Profile {
	p := Profile{Strict: true, NoAbstractSockets: true, Dir: run.Workspace}
	home, workspace := ReadOnly, Writable
	if run.ReadOnly {
		home, workspace, run.Listed = Hidden, ReadOnly, nil
	}
	p.add(Rule{Access: home}, h.UserHome)
	p.add(Rule{Access: Private}, slices.Concat(h.temporary(), h.Caches())...)
	p.add(Rule{Access: Hidden}, slices.Concat(h.containerSockets(), h.sessionSockets(), h.systemSockets())...)
	p.add(Rule{Access: ReadOnly, Exempt: true}, run.Readable...)
	p.add(Rule{Access: Writable, Exempt: true}, run.State...)
	p.add(Rule{Access: Writable, Fixed: true}, run.Listed...)
	p.add(Rule{Access: workspace, Fixed: true, Exempt: true}, run.Workspace)
	return h.guard(p)
}

// guard adds what holds for every program.
func (h Host) guard(p Profile) Profile {
	p.add(Rule{Access: ReadOnly}, "/sys") // a control group's files kill and freeze its processes
	p.add(Rule{Access: ReadOnly, Fixed: true, Exempt: true}, h.Binaries...)
	p.add(Rule{Access: ReadOnly, Fixed: true, AtMost: true}, h.Trusted...)
	p.add(Rule{Access: Secret, Fixed: true}, h.Secrets...)
	return p
}

// Caches are the folders that a runtime gets private, so that npx and uvx can
// download. Only one that exists can be made private.
func (h Host) Caches() []string {
	npm := cmp.Or(h.Getenv("npm_config_cache"), h.Getenv("NPM_CONFIG_CACHE"), below(h.UserHome, ".npm"))
	return slices.DeleteFunc([]string{h.Cache, npm, h.Getenv("UV_CACHE_DIR")}, func(name string) bool { return !path.IsAbs(name) })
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
