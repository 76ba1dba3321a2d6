package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/ports"
)

// ThisHost describes the user and the running binary. The caller adds the Secrets.
func ThisHost() confine.Host {
	running, _ := os.Executable()
	host := confine.Host{
		Binaries: []string{running, FindProgram(os.Args[0])}, Trusted: []string{FindProgram("toolgate")},
		UID: os.Geteuid(), Getenv: os.Getenv,
	}
	host.UserHome, _ = os.UserHomeDir()
	host.Cache, _ = os.UserCacheDir()
	return host
}

// FindProgram returns a program's absolute path, or "" if there is none.
func FindProgram(name string) string {
	found, err := exec.LookPath(name)
	if err == nil {
		found, _ = filepath.Abs(found)
	}
	return found
}

// CommandFiles returns a command's program and, for an interpreter, its script.
func CommandFiles(words []string) []string {
	if len(words) == 0 {
		return nil
	}
	_, scripts := pathsAmong("", words[1:])
	return append(scripts, FindProgram(words[0]))
}

// StartServer is [Start] for a local server. It fills in local's Cache, Dirs and Files.
func StartServer(cmd *exec.Cmd, host confine.Host, cache confine.Cache, local confine.Local, spawn Spawn) (ports.Process, error) {
	makeFolders(host)
	own := &exec.Cmd{
		Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Dir: cmd.Dir, Err: cmd.Err,
		Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, WaitDelay: cmd.WaitDelay,
	}
	if cache.Dir != "" && makeCache(cache) == nil { // else its downloads are private, and go with it
		local.Cache = cache.Dir
		setenv(own, cache.Env...)
	}
	current, _ := os.Getwd() // a client starts us in its project
	dirs, files := pathsAmong(cmd.Dir, slices.Concat([]string{current, ".", cmd.Path}, cmd.Args[1:]))
	local.Dirs = dirs
	for _, file := range files {
		// An argument may be a link that the server has planted. A program that is one is no longer the server's.
		if target, err := filepath.EvalSymlinks(file); err == nil && (target == file || file == cmd.Path) {
			local.Files = append(local.Files, target)
		}
	}
	return Start(own, host.Server(local), spawn)
}

// StartRuntime is [Start] for an agent's runtime, and adds to cmd's Env.
func StartRuntime(cmd *exec.Cmd, host confine.Host, run confine.Run, spawn Spawn) (ports.Process, error) {
	makeFolders(host)
	setenv(cmd, "UV_TOOL_DIR=/tmp/uv-tools") // uvx fails unless it can write there
	return Start(cmd, host.Runtime(run), spawn)
}

// setenv ignores case, as npm does.
func setenv(cmd *exec.Cmd, entries ...string) {
	nameOf := func(entry string) string {
		name, _, _ := strings.Cut(entry, "=")
		return name
	}
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(old string) bool {
		return slices.ContainsFunc(entries, func(entry string) bool { return strings.EqualFold(nameOf(entry), nameOf(old)) })
	}), entries...)
}

// pathsAmong picks the words that name folders and plain files, as seen from dir.
func pathsAmong(dir string, words []string) (folders, files []string) {
	for _, word := range words {
		if !filepath.IsAbs(word) {
			word, _ = filepath.Abs(filepath.Join(dir, word))
		}
		switch info, err := os.Stat(word); {
		case err != nil:
		case info.IsDir():
			folders = append(folders, filepath.Clean(word))
		case info.Mode().IsRegular():
			files = append(files, word)
		}
	}
	return folders, files
}

func makeFolders(host confine.Host) {
	if _, err := os.Stat(host.UserHome); err != nil { // an account without a home is not given one
		return
	}
	for _, folder := range host.Folders() {
		_ = os.MkdirAll(folder, 0o700) // what we cannot make, a program cannot make either
	}
}

// makeCache makes a cache whole or not at all, and never writes in one that a server has had.
func makeCache(cache confine.Cache) error {
	if _, err := os.Lstat(cache.Dir); err == nil {
		return nil
	}
	draft, err := os.MkdirTemp(filepath.Dir(cache.Dir), ".draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if _, err := os.Stat(cache.Earlier); err == nil {
		if err := os.CopyFS(filepath.Join(draft, cache.Copy), os.DirFS(cache.Earlier)); err != nil {
			return err
		}
	}
	if err := os.Rename(draft, cache.Dir); !os.IsExist(err) { // else another start came first
		return err
	}
	return nil
}
