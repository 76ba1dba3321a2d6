package dashboard

// Notice says what the last form did. An address only picks one of these, so a link cannot put words on a page.
func (v *visit) Notice() string {
	return map[string]string{
		"added":        "Added.",
		"saved":        "Saved.",
		"removed":      "Removed.",
		"revoked":      "Revoked.",
		"installed":    "Installed. The agent gets its tools when it next starts.",
		"connect":      "Installed. Connect it to finish.",
		"disconnected": "Disconnected. Its credentials are gone from the gateway.",
		"requested":    "Requested. A manager decides first, then an administrator.",
		"decided":      "Your decision is recorded.",
		"listed":       "The server has listed its tools.",
		"reset":        "The server's next listing will be taken as reviewed.",
		"password":     "The password is changed, and other sessions have ended.",
		"tested":       "A test notice was delivered.",
		"untold":       "Removed. The server could not be told; whatever it still sends is refused.",
		"rotated":      "The secret is new. The old one works for 15 more minutes.",
		"paused":       "Paused. Its calls and runs are stopped.",
		"resumed":      "Resumed.",
		"shared":       "Shared. The agents get its tools when they next start.",
		"signed-out":   "You are signed out.",
	}[v.c.QueryParam("done")]
}
