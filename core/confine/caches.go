package confine

import (
	"cmp"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// Cache is where one server keeps what npx and uvx download, out of the reach
// of the others. It lasts, since some servers keep their data beside their code.
type Cache struct {
	// Dir is empty if the server has none.
	Dir string
	// Env leads the package managers there.
	Env []string
	// Earlier is where npx has put the same package for the user, if it ever has.
	// A new Dir starts with a copy of it, at Copy below it.
	Earlier, Copy string
}

// CacheOf returns the cache of a local server of the Toolgate home at home.
// Another package under the same name gets another.
func (h Host) CacheOf(home string, record server.Record) Cache {
	command := record.Command
	if !path.IsAbs(h.Cache) || len(named(command)) > 0 {
		return Cache{}
	}
	spec := packageOf(command)
	sum := sha256.Sum256([]byte(home + "\x00" + record.Key() + "\x00" + spec))
	c := Cache{Dir: fmt.Sprintf("%s/%s-%.8x", h.serverCaches(), record.Name, sum)}
	for _, v := range [][2]string{{"NPM_CONFIG_CACHE", "npm"}, {"UV_CACHE_DIR", "uv"}, {"UV_TOOL_DIR", "uv-tools"}, {"UV_PYTHON_INSTALL_DIR", "uv-python"}} {
		if cmp.Or(valueOf(command, v[0]), valueOf(command, strings.ToLower(v[0]))) == "" {
			c.Env = append(c.Env, v[0]+"="+path.Join(c.Dir, v[1]))
		}
	}
	if spec != "" {
		folder := fmt.Sprintf("_npx/%.8x", sha512.Sum512([]byte(spec))) // as npx names it
		c.Earlier, c.Copy = path.Join(h.npmCache(), folder), path.Join("npm", folder)
	}
	return c
}

// packageOf returns the first operand of npx or uvx, which as a rule is the package.
func packageOf(command *server.Command) string {
	if program := path.Base(command.Program); program == "npx" || program == "uvx" {
		for _, arg := range command.Args {
			if !strings.HasPrefix(arg.Reveal(), "-") {
				return arg.Reveal()
			}
		}
	}
	return ""
}

// ownPackages returns the installed npm packages that hold these files and are
// MCP servers by their names. That leaves out what only starts one, such as npm.
func ownPackages(files []string) (folders []string) {
	const modules = "/node_modules/"
	for _, file := range files {
		prefix, rest, _ := strings.Cut(file, modules)
		name, rest, _ := strings.Cut(rest, "/")
		if strings.HasPrefix(name, "@") {
			inScope, _, _ := strings.Cut(rest, "/")
			name += "/" + inScope
		}
		if strings.Contains(name, "mcp") || strings.HasPrefix(name, "@modelcontextprotocol/") {
			folders = append(folders, prefix+modules+name)
		}
	}
	return folders
}

// Folders returns those to make before a program starts, if they can be made.
// Only one that exists can be guarded, or made private.
func (h Host) Folders() []string {
	folders := slices.Concat(h.reserved(), h.downloads(), []string{h.serverCaches()})
	return slices.DeleteFunc(folders, func(name string) bool { return !path.IsAbs(name) })
}

// downloads are the caches from which the user's own npx and uvx run code.
func (h Host) downloads() []string {
	return []string{h.npmCache(), cmp.Or(h.Getenv("UV_CACHE_DIR"), below(h.Cache, "uv"))}
}

func (h Host) npmCache() string {
	return cmp.Or(h.Getenv("npm_config_cache"), h.Getenv("NPM_CONFIG_CACHE"), below(h.UserHome, ".npm"))
}

func (h Host) serverCaches() string { return below(h.Cache, "toolgate/servers") }
