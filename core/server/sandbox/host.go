package sandbox

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// The places that programs need in order to run. Neither /var nor /run is among
// them: those hold services' data, and the sockets that start programs outside.
const (
	systemFolders = `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix/store /nix/var/nix/profiles /gnu/store /snap
		/home/linuxbrew/.linuxbrew /System /Library /Applications`
	systemState = `/etc/resolv.conf /etc/localtime /etc/machine-id /run/current-system /run/nscd /var/lib/sss/mc /var/lib/sss/pipes/nss
		/var/cache/fontconfig /var/lib/ca-certificates /var/db/dyld /var/db/timezone /var/run/mDNSResponder /var/select`
	devices = `/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty`
	// sharedFolders hold the files and sockets of many programs.
	sharedFolders = `/tmp /var/tmp /var /var/lib /run /dev /dev/shm /proc /home /mnt /media /Users /Volumes`
)

// Host is what the rules need to know of this machine.
type Host struct {
	// Files is the whole file system, from its root.
	Files fs.FS
	// Changed returns when a link was last made or moved, which its owner cannot forge.
	Changed func(link string) time.Time
	// Getenv reads Toolgate's own environment.
	Getenv func(name string) string
	// UserHome may be empty.
	UserHome string
	// Root is set if Toolgate runs as the administrator.
	Root bool
	// Secrets are Toolgate's home, its key file, and whatever its files link to.
	Secrets []string
	// Binaries are the names by which Toolgate is started, and Trusted other files
	// that Toolgate runs or believes. No program may change them.
	Binaries, Trusted []string
}

// machine is a host for the length of one decision.
type machine struct {
	Host
	disk
}

func (h Host) look() machine { return machine{h, disk{h.Files, map[string]entry{}}} }

// systemRules are those that every confined program starts with.
func (m machine) systemRules() (rules Rules) {
	rules.add(Rule{Access: Hidden}, "/dev", "/run") // also where all of "/" is given
	rules.add(Rule{Access: ReadOnly}, strings.Fields(systemFolders+" "+systemState+" "+devices)...)
	rules.add(Rule{Access: Private}, "/dev/shm")
	rules.add(Rule{Access: Hidden}, m.UserHome)
	return rules
}

// guard adds what holds for every program, confined or not.
func (m machine) guard(rules Rules) Rules {
	rules.add(Rule{Access: ReadOnly, Fixed: true, AtMost: true}, slices.Concat(m.Binaries, m.Trusted)...)
	rules.add(Rule{Access: Secret, Fixed: true}, m.Secrets...)
	return rules
}

// inSystem reports whether a path that is free of links belongs to the operating system.
func (m machine) inSystem(name string) bool {
	return within(strings.Fields(systemFolders), name) && !Contains("/opt", name) && !Contains(m.resolve(m.UserHome), name)
}

// isShared reports whether a folder that is free of links serves the whole machine.
func (m machine) isShared(name string) bool {
	return slices.ContainsFunc(strings.Fields(systemFolders+" "+sharedFolders), func(folder string) bool { return Contains(name, m.resolve(folder)) }) ||
		name == m.resolve(path.Clean(m.Getenv("TMPDIR")))
}

// isSecret reports whether a path that is free of links lies among Toolgate's own files.
func (m machine) isSecret(name string) bool {
	return slices.ContainsFunc(m.Secrets, func(secret string) bool { return Contains(m.resolve(secret), name) })
}

// mayBeProject reports whether a folder could be given on no more than a client's having started there.
func (m machine) mayBeProject(folder string) bool {
	return m.isFolder(folder) && m.needsAgreement(folder) == "" && !m.isShared(m.resolve(folder))
}
