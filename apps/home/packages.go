package home

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/registry/packages"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

func (h *Home) logSweep(kept []string, err error) {
	for _, folder := range kept {
		h.Log.Warn().Msgf("a server wrote files into its package, which is no longer used; they are now in %s", folder)
	}
	if err != nil {
		h.Log.Warn().Err(err).Msg("packages that no server uses could not be deleted")
	}
}

func (h *Home) packages() *packages.Folder {
	userHome, _ := os.UserHomeDir() // without it, the user has no settings
	environ := os.Environ()
	return &packages.Folder{
		Dir: filepath.Join(h.Dir, "packages"), UserHome: userHome, Environ: environ, Inherited: stdio.InheritedEnv(environ),
		Find: func(command *server.Command) (string, error) {
			found, err := stdio.FindProgram(command, environ)
			return found.Path, err
		},
		Trust: func(env []string) ([]string, error) { return stdio.WithCAFile(env, h.Config.Network.CAFile) },
		Spawn: stdio.Spawn, Confined: h.spawnInstall,
		Progress: func(record server.Record, line string) {
			fmt.Fprintln(plaintext.Labelled(os.Stderr, record.Name), plaintext.Line(line))
		},
	}
}

// releasing is a server whose installed package may be deleted once it has ended.
type releasing struct {
	ports.Process
	release func()
}

func (r releasing) End(grace time.Duration) {
	r.Process.End(grace)
	r.release()
}
