package stdio

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/policy"
)

// maxWrappers is how many programs may stand between a client and Toolgate.
const maxWrappers = 16

var (
	// wrappers are programs that a client's config puts before a command, once for each server.
	wrappers = []string{
		"sh", "ash", "bash", "dash", "ksh", "zsh", "fish", "busybox", "cmd", "powershell", "pwsh",
		"env", "nice", "nohup", "setsid", "timeout", "time", "sudo", "doas", "su", "runuser", "caffeinate", "disclaimer",
		"npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "uv", "uvx", "mise", "direnv", "op", "doppler",
	}
	// nonClients adopt orphans, or start a command for a client that is somewhere else.
	nonClients = []string{
		"init", "systemd", "launchd", "tini", "dumb-init", "docker-init", "catatonit", "containerd-shim", "conmon",
		"sshd", "sshd-session", "dropbear", "inetd", "xinetd", "socat", "relay",
	}
)

// processInfo is what the system says of a running process.
type processInfo struct {
	// id differs from that of every other process, also after its number is reused or the machine restarts.
	id      string
	parent  int
	name    string
	started time.Time
	input   inputKind
}

// inputKind is what a process's standard input says about its part.
type inputKind int

const (
	// anyInput leaves the question to the process's name.
	anyInput inputKind = iota
	// sharedInput is the very pipe that Toolgate reads, so the process is a wrapper.
	sharedInput
	// ownInput is a terminal or a file, which no client gives to a server. So the process is no wrapper.
	ownInput
)

// ParentClient identifies the client that started this process: the nearest ancestor that is not
// a wrapper, such as sh -c or npx. It returns the zero value if that cannot be known.
func ParentClient() policy.Client { return findClient(os.Getpid(), readProcess) }

// EnteredFolders returns the PWD that this process, its client and the wrappers between them were
// started with. It keeps the links by which a shell came to its folder. Only Linux tells this.
func EnteredFolders() (folders []string) {
	findClient(os.Getpid(), func(pid int) (processInfo, error) {
		environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
		for entry := range strings.SplitSeq(string(environ), "\x00") {
			if folder, found := strings.CutPrefix(entry, "PWD="); found {
				folders = append(folders, strings.Clone(folder))
			}
		}
		return readProcess(pid)
	})
	return folders
}

func findClient(pid int, read func(pid int) (processInfo, error)) policy.Client {
	child, err := read(pid)
	for depth := 0; depth <= maxWrappers && err == nil && child.parent > 0; depth++ {
		var p processInfo
		p, err = read(child.parent)
		switch name := programName(p.name); {
		case err != nil, slices.Contains(nonClients, name):
			return policy.Client{}
		case p.started.After(child.started): // The parent has ended, and another process has its number.
			return policy.Client{}
		case p.input == ownInput, p.input == anyInput && !slices.Contains(wrappers, name):
			return policy.Client{ID: "process-" + p.id, Since: p.started}
		}
		child = p
	}
	return policy.Client{}
}

// programName returns the program in a process's name, which may be a title such as "npm exec toolgate".
func programName(name string) string {
	if end := strings.IndexAny(name, " (:"); end >= 0 {
		name = name[:end]
	}
	return strings.TrimSuffix(strings.ToLower(name), ".exe")
}
