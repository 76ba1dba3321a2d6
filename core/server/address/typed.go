package address

import (
	"net/netip"
	"net/url"
)

// TypedHostException returns the exception that lets a host which the user typed be on a
// private network. There is none for a link-local one.
func TypedHostException(u *url.URL) (allowPrivate []string) {
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil && classify(addr.Unmap()) != private {
		return nil
	}
	return []string{u.Hostname()}
}

// IsCleartextRemote reports whether u is plain http that would leave this machine.
func IsCleartextRemote(u *url.URL) bool { return u.Scheme == "http" && !IsLoopback(u.Hostname()) }

// AsHTTPS returns the URL by which to judge one whose plain http the user has
// accepted. Its scope allows plain http no more than any other.
func AsHTTPS(u *url.URL) *url.URL {
	secure := *u
	secure.Scheme = "https"
	return &secure
}
