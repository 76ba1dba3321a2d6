package server

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
)

// AnyHost among [Limits.AllowHosts] gives a server the whole network.
const AnyHost = "*"

// Limits are the user's own decisions about what a local server may reach. What
// they leave unset is decided by the server's command and its profile.
type Limits struct {
	// Folders and ReadFolders are absolute, and may also be files. Naming one here
	// is the user's agreement, even if it is the home folder or holds logins.
	Folders     []string `json:"folders,omitempty"`
	ReadFolders []string `json:"read_folders,omitempty"`
	// Project, unless it is nil, says whether the server gets its client's project.
	Project   *bool `json:"project,omitzero"`
	NoNetwork bool  `json:"no_network,omitzero"`
	// AllowHosts, if there are any, are all that it may contact. See [ParseHost].
	AllowHosts []string `json:"allow_hosts,omitempty"`
	// Unconfined gives it all that the user has, and lets it start where there is no sandbox.
	Unconfined bool `json:"unconfined,omitzero"`
}

// IsZero reports whether the user has decided nothing.
func (l Limits) IsZero() bool { return !l.Unconfined && !l.confines() }

func (l Limits) confines() bool {
	return l.NoNetwork || l.Project != nil || len(l.Folders)+len(l.ReadFolders)+len(l.AllowHosts) > 0
}

// Check returns an error if the limits contradict each other or a host is malformed.
func (l Limits) Check() error {
	switch {
	case l.Unconfined && l.confines():
		return errors.New("an unconfined server has no limits on its folders, project or network: choose one or the other")
	case l.NoNetwork && len(l.AllowHosts) > 0:
		return errors.New("a server without a network can reach no host: choose one or the other")
	}
	for _, host := range l.AllowHosts {
		if _, _, err := ParseHost(host); err != nil {
			return err
		}
	}
	return nil
}

// With returns the limits with more added. Where the two disagree, more wins.
func (l Limits) With(more Limits) Limits {
	if more.Unconfined {
		return more
	}
	join := func(old, added, moved []string) (all []string) {
		for _, item := range slices.Concat(old, added) {
			if !slices.Contains(all, item) && (slices.Contains(added, item) || !slices.Contains(moved, item)) {
				all = append(all, item)
			}
		}
		return all
	}
	sum := Limits{
		Folders: join(l.Folders, more.Folders, more.ReadFolders), ReadFolders: join(l.ReadFolders, more.ReadFolders, more.Folders),
		Project: l.Project, NoNetwork: more.NoNetwork || l.NoNetwork && len(more.AllowHosts) == 0,
		Unconfined: l.Unconfined && !more.confines(),
	}
	if more.Project != nil {
		sum.Project = more.Project
	}
	if !sum.NoNetwork {
		sum.AllowHosts = join(l.AllowHosts, more.AllowHosts, nil)
	}
	return sum
}

// ParseHost reads HOST[:PORT]. The host is an IP address, a name, "*.name" for
// all that lies below a name, or [AnyHost]. Port 0 stands for every port.
func ParseHost(text string) (host string, port int, err error) {
	host = strings.ToLower(text)
	if name, digits, err := net.SplitHostPort(host); err == nil {
		if port, err = strconv.Atoi(digits); err != nil || port < 1 || port > 65535 {
			return "", 0, errors.New("write a host as HOST or HOST:PORT, with a port from 1 to 65535 and without a scheme or a path")
		}
		host = name
	}
	if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return address.Unmap().String(), port, nil
	}
	host = strings.TrimSuffix(host, ".")
	name := strings.TrimPrefix(host, "*.")
	if host != AnyHost && (name == "" || name[0] == '.' || name[0] == '-' || strings.Trim(name, alphanumeric+".-_") != "") {
		return "", 0, fmt.Errorf("write a host as HOST or HOST:PORT, such as api.example.com, *.example.com or localhost:5432; %q is any host", AnyHost)
	}
	return host, port, nil
}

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
