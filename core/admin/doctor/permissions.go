package doctor

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/ports"
)

// What users other than the owner must not be able to do with a file.
const (
	noAccess fs.FileMode = 0o077
	noChange fs.FileMode = 0o022

	everybody fs.FileMode = 0o007
)

func (e *exam) permissions() {
	before, p := len(e.report), e.Paths
	home, _ := e.Disk.Stat(p.Home) // it was there a moment ago
	if open := home.Mode & noAccess; open != 0 {
		e.tooOpen(p.Home, home, open&noChange&everybody != 0, "700")
	}
	secrets, settings := []string{p.Key, p.Store, p.Audit}, []string{p.Store + ".lock"}
	if e.configHoldsURL {
		secrets = append(secrets, p.Config)
	} else {
		settings = append(settings, p.Config)
	}
	for _, path := range secrets {
		e.guarded(path, home, noAccess)
	}
	if e.Database == nil {
		names, _ := e.Agents.List() // the check of the agents reports it
		for _, name := range names {
			settings = append(settings, filepath.Dir(p.Rules(name)), p.Rules(name))
		}
	}
	for _, path := range settings {
		e.guarded(path, home, noChange)
	}
	if len(e.report) == before {
		e.check("permissions").ok("no other user has access")
	}
}

func (e *exam) guarded(path string, home ports.FileState, forbidden fs.FileMode) {
	file, err := e.Disk.Stat(path)
	if err != nil { // the file's own check reports it
		return
	}
	inside := strings.HasPrefix(path, e.Paths.Home+string(filepath.Separator))
	if open := file.Mode & forbidden; open != 0 {
		// A closed home shelters what is in it.
		e.tooOpen(path, file, open&everybody != 0 && (!inside || home.Mode&0o001 != 0), "go-rwx")
	}
	// A command run with sudo leaves files that the home's owner cannot open.
	ours := file.Owner == home.Owner || file.Owner == e.User && e.User != 0
	if inside && !ours && file.Mode&0o044 == 0 {
		e.check("permissions").add(Fault, path+" belongs to another user than the home does",
			"Run `"+e.Quote("chown", "-R", strconv.Itoa(home.Owner), e.Paths.Home)+"`, and from now on run Toolgate as that user.")
	}
}

func (e *exam) tooOpen(path string, file ports.FileState, exposed bool, mode string) {
	level := Warning
	if exposed {
		level = Fault
	}
	e.check("permissions").add(level, fmt.Sprintf("%s is open to other users (mode %03o)", path, file.Mode.Perm()), "Run `"+e.Quote("chmod", mode, path)+"`.")
}
