package clientconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// ThisSystem describes the machine and the user that this program runs on and for.
func ThisSystem() System {
	userHome, _ := os.UserHomeDir() // Without it, expanding "~" later says what is wrong.
	dir, _ := os.Getwd()            // A folder that has been deleted is in no project.
	return System{OS: runtime.GOOS, Home: cmp.Or(userHome, "~"), Dir: dir, Getenv: os.Getenv}
}

// LocalFile returns what a config at an absolute path on this machine may refer to:
// its folder, its project, variables and other files.
func LocalFile(path string) *manifest.LocalFile {
	system := ThisSystem()
	return system.localFile(path, projectOf(system, path))
}

func (s System) localFile(path, project string) *manifest.LocalFile {
	return &manifest.LocalFile{
		Dir: filepath.Dir(path), Name: filepath.Base(path), Workspace: project, Home: s.Home,
		Getenv: s.Getenv, Read: readIfRegular, Exists: exists,
	}
}

// variables returns a function that looks a variable up in the environment, and then in the client's file of values.
func (c Client) variables(s System) func(name string) string {
	if c.valueFile == "" {
		return s.Getenv
	}
	values := sync.OnceValue(func() map[string]string {
		text, _ := readIfRegular(filepath.Join(filepath.Dir(c.Path(s)), c.valueFile)) // The variables then have no value, which the plan says.
		values := map[string]string{}
		if filepath.Ext(c.valueFile) == ".yaml" {
			document, _ := configtext.YAML([]byte(text))
			for _, m := range document.Object() {
				values[m.Name()], _ = m.Value.Text()
			}
			return values
		}
		for _, match := range dotenvLine().FindAllStringSubmatch(text, -1) {
			values[match[1]] = strings.ReplaceAll(match[2], `\n`, "\n") + match[3] + strings.TrimSpace(match[4])
		}
		return values
	})
	return func(name string) string { return cmp.Or(s.Getenv(name), values()[name]) }
}

var dotenvLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|([^#\r\n]*))`)
})

// SyntaxOf returns [manifest.Dollars] for a config in the folder of a client that expands
// $NAME, which the content cannot show. For any other, the syntax is left to be guessed.
func SyntaxOf(path string) manifest.Syntax {
	for _, c := range clients {
		if c.syntax == manifest.Dollars && filepath.Base(filepath.Dir(path)) == filepath.Dir(c.projectFiles[0]) {
			return c.syntax
		}
	}
	return 0
}

// readIfRegular treats a pipe or a device as a missing file, since reading it might never end.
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
