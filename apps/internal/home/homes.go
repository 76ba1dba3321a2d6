package home

import (
	"os"

	"github.com/toolgate/toolgate/adapters/homes"
)

// Homes returns the private home folders of the local servers and the runtimes.
func (h *Home) Homes() homes.Homes {
	all := homes.Homes{Dir: h.Dir, Getenv: os.Getenv}
	all.UserHome, _ = os.UserHomeDir() // an account without these has no data in them
	all.Cache, _ = os.UserCacheDir()
	return all
}
