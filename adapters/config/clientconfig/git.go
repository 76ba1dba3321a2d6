package clientconfig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

const gitTimeout = 10 * time.Second

// isCommitted reports whether git tracks a file or would add it. For a link, both the link and
// its target count. A file in a repository counts as committed if git cannot be asked.
func isCommitted(ctx context.Context, path string) bool {
	for _, path := range slices.Compact([]string{filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path)), realPath(path)}) {
		if top := checkoutOf(filepath.Dir(path)); top != "" && !isIgnored(ctx, top, path) {
			return true
		}
	}
	return false
}

func isIgnored(ctx context.Context, top, path string) bool {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	// A repository's own config may name a program as its file system monitor, which git would run.
	git := exec.CommandContext(ctx, "git", "-c", "core.fsmonitor=", "-C", top, "check-ignore", "--quiet", "--", path)
	// In a hook of git's, these name the hook's repository.
	git.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	})
	return git.Run() == nil
}

// checkoutOf returns the top of the checkout that a folder is in, or nothing.
func checkoutOf(dir string) string {
	for ; !exists(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
		if filepath.Dir(dir) == dir {
			return ""
		}
	}
	return dir
}

// repositoryOf returns the folder under which clients file the project that a folder is in. That is the top
// of the main checkout, also for a linked worktree, and outside a repository the folder itself.
func repositoryOf(dir string) string {
	dir = realPath(dir)
	top := checkoutOf(dir)
	if top == "" {
		return dir
	}
	pointer := func(file, prefix string) string {
		text, _ := readIfRegular(file) // What cannot be read points nowhere.
		if text = strings.TrimSpace(strings.TrimPrefix(text, prefix)); text != "" && !filepath.IsAbs(text) {
			return filepath.Join(filepath.Dir(file), text)
		}
		return text
	}
	link := filepath.Join(top, ".git")
	own := pointer(link, "gitdir:")
	common := filepath.Dir(filepath.Dir(own))
	// Any folder can claim to be a worktree of a trusted repository, so that repository must name it too.
	if own == "" || filepath.Base(common) != ".git" || !sameFolder(pointer(filepath.Join(own, "gitdir"), ""), link) {
		return top
	}
	return realPath(filepath.Dir(common))
}

// realPath resolves a path's links as far as it can.
func realPath(path string) string {
	if resolved, err := files.Resolve(path); err == nil {
		return resolved
	}
	return path
}

// isWithin reports whether a path is a folder, or lies below it.
func isWithin(path, dir string) bool {
	rest, err := filepath.Rel(realPath(dir), realPath(path))
	return err == nil && filepath.IsLocal(rest)
}
