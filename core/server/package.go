package server

import (
	"regexp"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Package says what runs in place of a command's launcher, such as npx or uvx.
type Package struct {
	// Request is a digest of what the command asks its launcher for. The rest
	// holds only while the command asks for the same.
	Request string `json:"request"`
	Name    string `json:"name,omitzero"`
	Version string `json:"version,omitzero"`
	// Lock is the digest of its [PackageLock]. With neither Lock nor Program, the
	// package cannot be locked, and the launcher starts it.
	Lock string `json:"lock,omitzero"`
	// Builds is set if installing runs the package's own code.
	Builds bool `json:"builds,omitzero"`
	// Program is the path of a program that the user had installed already, in a project or globally.
	Program string `json:"program,omitzero"`
	// Unsaved is a lock on its way to the store, where it is kept apart from the record.
	Unsaved *PackageLock `json:"-"`
}

// PackageLock lists a package and its dependencies, with their versions and
// hashes. It names no registry and holds no login.
type PackageLock struct {
	// Text is a package-lock.json or a requirements.txt.
	Text string `json:"text"`
	// Python is the version that a requirements.txt was made for, such as 3.12.
	Python string `json:"python,omitzero"`
	// OwnRegistry is set if it came from a registry that the user had configured.
	OwnRegistry bool `json:"own_registry,omitzero"`
}

var userinfo = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`://[^\s/]*@`)
})

// HasLogin reports whether an address in a text names a user.
func HasLogin(text string) bool { return userinfo().MatchString(text) }

// WithoutLogin takes the user, the password and whatever looks like a key out of
// a list of registries' addresses, which then still lead to the same hosts.
func WithoutLogin(addresses string) string {
	addresses = userinfo().ReplaceAllString(addresses, "://")
	for address := range strings.FieldsFuncSeq(addresses, func(r rune) bool { return strings.ContainsRune(" \n,|", r) }) {
		for _, key := range (Record{Remote: &Remote{URL: secret.New(address)}}).Secrets() {
			addresses = strings.ReplaceAll(addresses, key.Reveal(), "secret")
		}
	}
	return addresses
}
