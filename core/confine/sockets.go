package confine

import (
	"net/url"
	"strconv"
	"strings"
)

const (
	sessionBus = "DBUS_SESSION_BUS_ADDRESS"
	systemBus  = "DBUS_SYSTEM_BUS_ADDRESS"
)

// runtimeFolders hold the sockets of the user's session. A client may have
// dropped the variable, so the usual place counts too.
func (h Host) runtimeFolders() []string {
	return []string{"/run/user/" + strconv.Itoa(h.UID), h.Getenv("XDG_RUNTIME_DIR")}
}

func (h Host) containerSockets() []string {
	sockets := []string{
		"/var/run/docker.sock", "/run/docker.sock", "/run/docker", "/run/podman", "/run/containerd", "/run/k3s/containerd",
		"/run/crio", "/run/buildkit", "/var/snap/lxd/common/lxd/unix.socket", "/var/lib/incus/unix.socket",
	}
	sockets = append(sockets, enginePaths(h.Getenv)...)
	sockets = append(sockets, eachBelow(h.runtimeFolders(), "docker.sock", "docker", "podman", "containerd-rootless")...)
	return append(sockets, eachBelow([]string{h.UserHome}, ".docker/run", ".docker/desktop", ".colima", ".rd/docker.sock", ".orbstack/run")...)
}

func (h Host) sessionSockets() []string {
	return append(eachBelow(h.runtimeFolders(), "bus", "systemd"), busPaths(h.Getenv(sessionBus))...)
}

func (h Host) systemSockets() []string {
	return append(busPaths(h.Getenv(systemBus)), "/run/dbus", "/var/run/dbus", "/run/systemd/private", "/run/snapd.socket")
}

func enginePaths(getenv func(string) string) []string {
	return []string{strings.TrimPrefix(getenv("DOCKER_HOST"), "unix://"), strings.TrimPrefix(getenv("CONTAINER_HOST"), "unix://")}
}

func isAbstract(busAddress string) bool { return strings.Contains(busAddress, "abstract=") }

// busPaths reads a list of D-Bus addresses, such as "unix:path=/run/bus,guid=1;tcp:port=2".
func busPaths(addresses string) (paths []string) {
	for field := range strings.FieldsFuncSeq(addresses, func(c rune) bool { return c == ';' || c == ',' }) {
		if escaped, found := strings.CutPrefix(strings.TrimPrefix(field, "unix:"), "path="); found {
			name, _ := url.PathUnescape(escaped) // D-Bus too has no use for a malformed one
			paths = append(paths, name)
		}
	}
	return paths
}

func eachBelow(folders []string, names ...string) (paths []string) {
	for _, folder := range folders {
		for _, name := range names {
			paths = append(paths, below(folder, name))
		}
	}
	return paths
}
