package home

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/registry/registryhttp"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// fetcher gets what is imported. It may use the private addresses in allowPrivate.
func (h *Home) fetcher(allowPrivate []string) ports.Fetcher {
	return registryhttp.Fetcher{Client: func(url secret.Text) (*http.Client, error) { return h.Client(url, allowPrivate) }}
}

// LocalFile returns those of a file on this machine.
func LocalFile(path string) (*manifest.LocalFile, error) {
	path, err := absolute(path)
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	system := thisSystem()
	return &manifest.LocalFile{
		Dir: filepath.Dir(path), Name: filepath.Base(path), Workspace: clientconfig.ProjectOf(system, path), Home: system.Home,
		Getenv: os.Getenv, Exists: exists, Read: readIfRegular,
	}, err
}

// readIfRegular takes a pipe or a device for a missing file, since reading it might never end.
func readIfRegular(path string) (string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !info.Mode().IsRegular() {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return plaintext.Read(file, manifest.MaxTextSize)
}

func thisSystem() clientconfig.System {
	userHome, _ := os.UserHomeDir() // without it, expanding "~" says why
	return clientconfig.System{OS: runtime.GOOS, Home: cmp.Or(userHome, "~"), Getenv: os.Getenv}
}

// Setup returns the set-up of a client, and the path of its config: file, or else the user's own.
func (h *Home) Setup(client clientconfig.Client, file string, allowPrivate []string) (s *install.Setup, path string, err error) {
	if path, err = absolute(cmp.Or(file, client.Path(thisSystem()))); err != nil {
		return nil, "", err
	}
	env := map[string]string{}
	if keyFile := os.Getenv(keyFileVariable); keyFile != "" {
		if env[keyFileVariable], err = absolute(keyFile); err != nil {
			return nil, "", err
		}
	}
	s = &install.Setup{
		Importer: &install.Importer{Agent: h.Agent(), Servers: h.Servers.InPlace(), SignIn: h.SignIn, AllowPrivate: allowPrivate},
		File:     h.clientConfigs().File(client, path, env),
		Options:  manifest.Options{Wording: h.wording}, ApprovalTTL: h.Config.Approvals.TTL,
	}
	if owner, err := h.Agents.Get(h.Agent()); err == nil {
		s.Importer.NoEntry = path == filepath.Join(owner.Workspace, ".mcp.json")
	}
	s.Options.Local, err = LocalFile(path)
	return s, path, err
}

func (h *Home) clientConfigs() *clientconfig.Editor {
	return clientconfig.New(h.Dir, h.Vault, commandline.Relays{Home: h.Dir})
}
