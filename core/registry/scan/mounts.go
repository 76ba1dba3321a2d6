package scan

import (
	"path"
	"slices"
	"strings"
)

// Paths in these lists are as [normalizePath] writes them; "~" is anybody's home.
const (
	// No container gets one of these, a folder above one or anything inside one.
	forbiddenPaths = `/proc /sys /dev /boot /run /var/run /var/lib/docker /var/lib/containers /var/lib/containerd /var/spool/cron /windows
		/etc/shadow /etc/ssh /etc/sudoers /etc/sudoers.d ~/.toolgate ~/.ssh ~/.gnupg ~/.docker ~/.colima ~/.lima ~/.rd ~/.orbstack
		~/.local/share/containers ~/library/containers`
	// A container may only read these, because what is written there runs outside it.
	readOnlyPaths = `/etc /usr /bin /sbin /lib /lib64 ~/.bashrc ~/.bash_profile ~/.profile ~/.zshrc ~/.zshenv ~/.npmrc ~/.npm ~/.gitconfig
		~/.local/bin ~/.config/systemd ~/.config/autostart ~/library/launchagents`
	allowedPaths = `/run/media /dev/null /dev/shm ~/.toolgate/workspaces /usr/src /usr/local/src /usr/share`
	sockets      = `docker.sock* docker.raw.sock podman.sock containerd.sock crio.sock docker_engine* dockerdesktop*`
)

// volume reads SOURCE:TARGET[:OPTIONS], whose source may start with a drive.
func (s *scanner) volume(spec string) {
	spec = strings.TrimSpace(spec)
	drive := ""
	if hasDrive(spec) && strings.Count(spec, ":") > 1 {
		drive, spec = spec[:2], spec[2:]
	}
	if parts := strings.Split(spec, ":"); len(parts) > 1 { // A lone path makes a new volume.
		s.hostPath(drive+parts[0], slices.Contains(strings.Split(parts[len(parts)-1], ","), "ro"))
	}
}

func (s *scanner) mount(spec string) {
	if strings.ContainsAny(spec, "\"\n") {
		s.block(Unreadable, "the scan cannot read a --mount that holds quotes")
		return
	}
	var sources []string
	var protected bool
	for field := range strings.SplitSeq(spec, ",") {
		key, value, _ := strings.Cut(field, "=")
		switch key = strings.ToLower(strings.TrimSpace(key)); {
		case inList(key, "src source"):
			sources = append(sources, value)
		case inList(key, "ro readonly"):
			protected = value == "" || inList(value, "true 1")
		case inList(key, "volume-opt volume-driver"), key == "type" && !inList(strings.ToLower(value), "bind volume tmpfs"):
			s.block(HostMount, "a --mount of this kind can reach any of this machine's files")
		}
	}
	for _, source := range sources {
		s.hostPath(source, protected)
	}
}

func (s *scanner) hostPath(source string, protected bool) {
	source = strings.TrimSpace(source)
	if inList(path.Base(normalizePath(source)), sockets) {
		s.block(HostMount, "the container is given the container engine's socket")
		return
	}
	file := normalizePath(source)
	switch relative := !inList(file, "/* ~*"); {
	case !relative:
	case !strings.HasPrefix(source, ".") && !strings.ContainsAny(source, `/\`):
		return // It is a named volume.
	case inList(normalizePath(s.dir), "/* ~*"):
		file = normalizePath(s.dir + "/" + source)
	case inList(file, ".. ../*"):
		s.block(HostMount, "the container is given a folder above the one that it is started in")
		return
	case file == ".":
		s.warn(HostMount, "the container is given whichever folder it is started in")
		return
	}
	if what := s.describeRisk(file, protected); what != "" {
		s.block(HostMount, "the container is given %s", what)
	}
}

// describeRisk says what a container would get with file, or nothing if that is harmless.
func (s *scanner) describeRisk(file string, protected bool) string {
	if file == "/" {
		return "the root folder"
	}
	if own := normalizePath(s.machine.ToolgateHome); s.machine.ToolgateHome != "" {
		if inside(file, own+"/workspaces") {
			return ""
		}
		if inside(file, own) || inside(own, file) {
			return "Toolgate's home, or a folder above it"
		}
	}
	file = s.fromHome(file)
	under := func(list string) bool {
		return slices.ContainsFunc(strings.Fields(list), func(dir string) bool { return inside(file, dir) })
	}
	over := func(list string) bool {
		return slices.ContainsFunc(strings.Fields(list), func(dir string) bool { return inside(dir, file) })
	}
	switch {
	case inList(file, "~ /home /users /var/home") || s.machine.UserHome != "" && inside(normalizePath(s.machine.UserHome), file):
		return "a home folder, or a folder above one"
	case under(allowedPaths):
		return ""
	case under(forbiddenPaths) || over(forbiddenPaths):
		return "a folder that holds the system's or the user's keys, devices or sockets"
	case !protected && (under(readOnlyPaths) || over(readOnlyPaths)):
		return "write access to programs or settings of this machine"
	}
	return ""
}

func inside(file, dir string) bool { return file == dir || strings.HasPrefix(file, dir+"/") }

// fromHome writes the user's home, and the usual places of others, as "~".
func (s *scanner) fromHome(file string) string {
	if home := normalizePath(s.machine.UserHome); s.machine.UserHome != "" && home != "/" && inside(file, home) {
		return "~" + file[len(home):]
	}
	for _, homes := range []string{"/home/", "/users/", "/var/home/"} {
		if rest, found := strings.CutPrefix(file, homes); found {
			_, below, _ := strings.Cut(rest, "/")
			return path.Join("~", below)
		}
	}
	for _, root := range []string{"/root", "/var/root"} {
		if inside(file, root) {
			return "~" + file[len(root):]
		}
	}
	return file
}

// normalizePath gives one spelling to all the ways in which Linux, macOS, Windows and
// Docker Desktop can name a place. A path that climbs out of "~" becomes the root.
func normalizePath(file string) string {
	file = strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(file), `\`, "/"), "//?/")
	first, rest, _ := strings.Cut(file, "/")
	if inList(first, "~* $home ${home} ${userhome} ${env:home} %userprofile% $env:userprofile") {
		if rest = path.Clean("./" + rest); inList(rest, ".. ../*") {
			return "/"
		}
		return path.Join("~", rest)
	}
	if hasDrive(file) {
		file = "/" + file[2:]
	}
	file = path.Clean(file)
	for _, alias := range []string{"/run/desktop/mnt/host", "/host_mnt", "/system/volumes/data", "/volumes/macintosh hd", "/private"} {
		if inside(file, alias) {
			file = path.Clean("/" + file[len(alias):])
		}
	}
	if file == "/mnt" { // WSL keeps every drive there.
		return "/"
	}
	if drive, below, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(file, "/mnt/"), "/"), "/"); len(drive) == 1 && path.IsAbs(file) {
		return "/" + below
	}
	return file
}
