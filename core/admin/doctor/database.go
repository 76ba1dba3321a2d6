package doctor

import (
	"path"
	"path/filepath"
)

// Database describes a store that replicas share.
type Database struct {
	// NoPassword is set if reaching its port is all that it takes.
	NoPassword bool
	// IgnoredFiles are the agents' files, from the home, that the store's texts replace.
	IgnoredFiles []string
}

func (e *exam) database() {
	if e.Database == nil {
		return
	}
	t := e.check("store")
	if e.Database.NoPassword && e.stored != nil {
		t.add(Warning, "the database asks for no password, so an agent or a local server could change it", "Require scram-sha-256 in pg_hba.conf, and put the password in the store's URL.")
	}
	if !e.missing(e.Paths.Store) && e.stored != nil {
		t.add(Warning, e.Paths.Store+" is not in use, but a command without the store's URL would use it", "Move it out of the home once its content is in the database.")
	}
	for _, name := range e.Database.IgnoredFiles {
		file := filepath.Join(e.Paths.Home, name)
		e.check("rules").add(Warning, file+" is ignored, since the rules are in the database",
			"Delete it, after `"+e.Quote("toolgate", "policy", "apply", file, "--agent", path.Base(path.Dir(name)))+"` if it is the newer text.")
	}
}
