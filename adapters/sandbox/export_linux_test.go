package sandbox

// LimitLandlock makes the sandbox use Landlock as an older kernel offers it.
func LimitLandlock(version int) {
	actual := landlockVersion
	landlockVersion = func() int { return min(version, actual()) }
}

// HasScopes reports whether abstract sockets and signals can be closed off.
func HasScopes() bool { return landlockVersion() >= 6 }

// CanGuardHooks reports whether this kernel can keep a program from adding hooks.
func CanGuardHooks() bool { return canGuardHooks() }
