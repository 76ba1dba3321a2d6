package sandbox

import (
	"fmt"
	"strings"
)

// seatbeltBase keeps a program from other processes, and from the services
// that would start something for it outside the sandbox.
const seatbeltBase = `(version 1)
(allow default)
(deny signal process-info* mach-priv-task-port)
(allow signal process-info* (target same-sandbox))
(deny job-creation appleevent-send)
`

// seatbeltConfined hides every file and socket that no later line shows. Metadata
// stays readable, or no path through a hidden folder would resolve.
const seatbeltConfined = `(deny lsopen)
(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))
(deny file-read-data file-read-xattr file-write* file-link)
(deny network-outbound (remote unix-socket))
(allow file-read-data (literal "/"))
`

const seatbeltDevices = `(allow file-read-data file-write-data (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
`

const seatbeltNoNetwork = `(deny network* (local ip) (remote ip))
(deny network-outbound (literal "/private/var/run/mDNSResponder"))
`

// Seatbelt returns the arguments for macOS's sandbox-exec. Paths travel as
// parameters, so none can be read as part of the profile. macOS has no private
// view of a folder, so a [Private] one is hidden, and no rules for hosts, so a
// limited network is none at all.
func (l Layout) Seatbelt() (args []string) {
	var text strings.Builder
	param := func(path string) string {
		name := fmt.Sprint("P", len(args)/2)
		args = append(args, "-D", name+"="+path)
		return `(param "` + name + `")`
	}
	text.WriteString(seatbeltBase)
	if !l.Unconfined {
		text.WriteString(seatbeltConfined)
	}
	for _, folder := range append([]string{l.Program.Dir}, l.Listed...) { // getcwd reads its folder
		fmt.Fprintf(&text, "(allow file-read-data (literal %s))\n", param(folder))
	}
	for _, rule := range l.Rules.Ordered() { // the last line that matches decides
		form := "(deny file-read-data file-read-xattr file-write* file-link (subpath %[1]s))\n(deny network-outbound (subpath %[1]s))\n"
		switch rule.Access {
		case ReadOnly:
			form = "(allow file-read-data file-read-xattr (subpath %[1]s))\n(deny file-write* file-link (subpath %[1]s))\n(allow network-outbound (subpath %[1]s))\n"
		case Writable:
			form = "(allow file-read-data file-read-xattr file-write* file-link (subpath %[1]s))\n(allow network-outbound (subpath %[1]s))\n"
		}
		fmt.Fprintf(&text, form, param(rule.Path))
	}
	text.WriteString(seatbeltDevices)
	if l.Network.Limited {
		text.WriteString(seatbeltNoNetwork)
	}
	for _, pin := range l.Pins {
		fmt.Fprintf(&text, "(deny file-write-unlink (literal %s))\n", param(pin))
	}
	return append(args, "-p", text.String())
}
