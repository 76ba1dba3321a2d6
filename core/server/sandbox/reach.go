package sandbox

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/server"
)

// maxBesideDatabase bounds the other files that are hidden one by one in a database's folder.
const maxBesideDatabase = 200

// LocalServer is a local server in the place where it is started.
type LocalServer struct {
	Command *server.Command
	// Stored is when the server was first stored, if it was. A link that is newer is not trusted.
	Stored time.Time
	// Projects are the folders that its client works in. There are none at a gateway.
	Projects []string
	// Entered is as in [Place].
	Entered []string
	// Here is where its client would have started it, if anywhere.
	Here string
	// Workspace is its agent's, which may be given though it lies in Toolgate's home.
	Workspace string
	// Home is its private home folder.
	Home string
}

// Reach is what a local server is given, besides the system's folders and its own program.
type Reach struct {
	// Container is set for a server that is left to its container's isolation.
	Container  bool `json:"container,omitzero"`
	Unconfined bool `json:"unconfined,omitzero"`
	// Folders may be written and ReadFolders only read. Either may hold files too.
	Folders     []string `json:"folders,omitempty"`
	ReadFolders []string `json:"read_folders,omitempty"`
	// Links say where those of them lead that are reached through a link.
	Links []Link `json:"links,omitempty"`
	// Sources are the projects that hold its scripts, which it may read.
	Sources []string `json:"sources,omitempty"`
	// Databases and DataFile may be written, and nothing else that is in their folders.
	Databases []string `json:"databases,omitempty"`
	DataFile  string   `json:"data_file,omitzero"`
	// Project is set if it gets the project that its client starts it in.
	Project  bool       `json:"project"`
	Home     string     `json:"home,omitzero"`
	Network  Network    `json:"network"`
	Withheld []Withheld `json:"withheld,omitempty"`
	// Missing are paths in its limits that do not exist.
	Missing []string `json:"missing,omitempty"`
	// Likely are paths in the user's home that it probably needs, and was not given.
	Likely []string `json:"likely,omitempty"`
	// OwnData are those of them that are named after it, and hold no logins that Toolgate knows of.
	OwnData []string `json:"own_data,omitempty"`
}

// Withheld is a path that a server's command or profile asks for, and that the user has not agreed to.
type Withheld struct {
	Path   string `json:"path"`
	Write  bool   `json:"write"`
	Reason Reason `json:"reason"`
}

// Limits returns the limits that would give the server the path.
func (w Withheld) Limits() server.Limits {
	if w.Write {
		return server.Limits{Folders: []string{w.Path}}
	}
	return server.Limits{ReadFolders: []string{w.Path}}
}

func (w Withheld) String() string { return w.Path + ", which " + string(w.Reason) }

// Describe gives a line for the files and, unless a container decides that, one for the network.
func (r Reach) Describe() []string {
	if r.Container {
		return []string{"files: " + r.Files()}
	}
	return []string{"files: " + r.Files(), "network: " + r.Network.String()}
}

// GainsOver names what the server may reach with r and could not reach before.
func (r Reach) GainsOver(before Reach) (gains []string) {
	switch {
	case r.Container && !before.Container:
		return []string{"whatever its container is given"}
	case r.Container:
		return nil
	case r.Unconfined && !before.Unconfined:
		gains = []string{"all your files"}
	case !before.Unconfined:
		gains = r.filesOver(before)
	}
	switch {
	case !before.Network.Limited:
	case !r.Network.Limited:
		gains = append(gains, "any host")
	default:
		for _, host := range r.Network.Hosts {
			if !slices.Contains(before.Network.Hosts, host) {
				gains = append(gains, "the host "+host)
			}
		}
	}
	return gains
}

// ExceedsNamed reports whether the server gains more than the folders, hosts and project that the limits
// name. The whole network and all files always count as more.
func (r Reach) ExceedsNamed(before Reach, named server.Limits) bool {
	before.Folders, before.ReadFolders = slices.Concat(before.Folders, named.Folders), slices.Concat(before.ReadFolders, named.ReadFolders)
	before.Network.Hosts = slices.Concat(before.Network.Hosts, named.AllowHosts)
	before.Project = before.Project || named.Project != nil && *named.Project
	return len(r.GainsOver(before)) > 0
}

func (r Reach) filesOver(before Reach) (gains []string) {
	writable := slices.Concat(before.Folders, before.Databases, []string{before.DataFile})
	for _, name := range slices.Concat(r.Folders, r.Databases, []string{r.DataFile}) {
		if name != "" && !slices.Contains(writable, name) {
			gains = append(gains, "the right to write to "+name)
		}
	}
	if r.Project && !before.Project {
		gains = append(gains, "the right to write to the project that its client starts it in")
	}
	readable := slices.Concat(writable, before.ReadFolders, before.Sources)
	for _, name := range slices.Concat(r.ReadFolders, r.Sources) {
		if !slices.Contains(readable, name) {
			gains = append(gains, "the right to read "+name)
		}
	}
	return gains
}

// Files says in one line which files the server may use.
func (r Reach) Files() string {
	switch {
	case r.Container:
		return "what its container is given"
	case r.Unconfined:
		return "all of yours, since it is unconfined"
	}
	spell := func(names []string) (spelled []string) {
		for _, name := range names {
			if at := slices.IndexFunc(r.Links, func(link Link) bool { return link.Path == name }); at >= 0 {
				name += " (which is " + r.Links[at].Target + ")"
			}
			spelled = append(spelled, name)
		}
		return spelled
	}
	written, read := spell(r.Folders), append(spell(r.ReadFolders), r.Sources...)
	for _, name := range r.Databases {
		written = append(written, name+" with new files beside it")
	}
	if r.DataFile != "" {
		written = append(written, r.DataFile)
	}
	if r.Project {
		written = append(written, "its client's project")
	}
	text := "reads and writes only a home folder of its own"
	if len(written) > 0 {
		text = "reads and writes " + strings.Join(written, ", ") + " and a home folder of its own"
	}
	if len(read) > 0 {
		text += "; reads " + strings.Join(read, ", ")
	}
	return text
}

// Suggest notes those of the paths that a confined server has not been given as likely needs.
func (r *Reach) Suggest(paths []string) {
	for _, name := range paths {
		asked := slices.ContainsFunc(r.Withheld, func(w Withheld) bool { return Contains(w.Path, name) || Contains(name, w.Path) })
		if !r.Container && !r.Unconfined && !asked && !slices.ContainsFunc(slices.Concat(r.Folders, r.ReadFolders), func(given string) bool { return Contains(name, given) }) {
			r.Likely = append(r.Likely, name)
		}
	}
}

// OwnData picks those of a server's likely needs that are named after it, and hold no logins. It leaves
// out what another program of that name obeys, such as ~/.tmux.conf for tmux-mcp, which could run commands outside the sandbox.
func (h Host) OwnData(command *server.Command, r Reach, namedAfterIt []string) (paths []string) {
	m := h.view()
	for _, name := range namedAfterIt {
		stem, _, _ := strings.Cut(strings.TrimPrefix(path.Base(name), "."), ".")
		others := slices.ContainsFunc([]string{stem, strings.TrimSuffix(stem, "rc")}, func(program string) bool {
			return program != path.Base(command.Program) && m.lookPath(program, m.Getenv("PATH")) != ""
		})
		if slices.Contains(r.Likely, name) && !others && m.needsAgreement(name) == "" && !m.isSecret(m.resolve(name)) {
			paths = append(paths, name)
		}
	}
	return paths
}

// Reach returns what a server would be given if it were started now.
func (h Host) Reach(local LocalServer) Reach { return h.view().grants(local).Reach }

// InContainer reports whether a server is left to its container's isolation.
// Its engine needs its socket or, without a daemon, privileges that a sandbox takes.
func InContainer(command *server.Command) (bool, error) {
	engine := inList(strings.TrimSuffix(path.Base(command.Program), ".exe"), "docker docker-compose podman podman-compose nerdctl")
	if engine && !command.Limits.IsZero() && !command.Limits.Unconfined {
		return true, errors.New("a container is not held by Toolgate's limits on network and folders: use its engine's own, such as --network none and --volume")
	}
	return engine, nil
}
