//go:build linux || darwin

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/core/confine"
)

// systemFolders are the entries of "/" that programs need in order to run.
const systemFolders = "bin sbin lib lib32 lib64 libx32 usr etc opt var run dev proc sys nix gnu snap System Library Applications private"

// placed is a rule with the way to its path.
type placed struct {
	confine.Rule
	route
}

// lay fits a profile to the disk as it is now, and to the program that cmd runs.
func lay(cmd *exec.Cmd, profile confine.Profile) (confine.Layout, error) {
	w, layout := walker{}, confine.Layout{Profile: profile}
	rules, err := w.place(slices.Concat(unneededFolders(profile), profile.Rules))
	if err != nil {
		return layout, err
	}
	layout.Rules = nil
	for _, p := range rules {
		if !p.AtMost {
			layout.Rules = append(layout.Rules, p.resolved())
		}
	}
	if profile.Strict {
		rules = append(rules, w.reveal(&layout, append(programFiles(w, cmd, layout.Profile), "/etc/resolv.conf"))...)
	}
	for _, p := range rules {
		if p.AtMost {
			narrow(&layout, p.resolved())
		}
	}
	narrow(&layout, machineRules(layout.Rules)...)
	if r, err := w.walk(programPath(cmd)); err == nil && layout.At(r.end) == confine.Secret {
		return layout, fmt.Errorf("%s lies in Toolgate's home, which is hidden from it: move it to the workspace or elsewhere", cmd.Path)
	}
	layout.Pins, layout.Links = pinsAndLinks(layout.Profile, rules)
	layout.Dir, err = w.workingDir(cmd.Dir, layout.Profile)
	return layout, err
}

func (p placed) resolved() confine.Rule {
	p.Path = p.end
	return p.Rule
}

func (p placed) shows() bool { return p.Access.Visible() && !p.AtMost }

func narrow(layout *confine.Layout, rules ...confine.Rule) {
	for _, rule := range rules {
		if layout.At(rule.Path) > rule.Access {
			layout.Rules = append(layout.Rules, rule)
		}
	}
}

// reveal makes paths readable, unless they are secret or have a rule of their own.
func (w walker) reveal(layout *confine.Layout, paths []string) (revealed []placed) {
	for _, path := range paths {
		r, err := w.walk(path)
		access := layout.At(r.end)
		ruled := slices.ContainsFunc(layout.Rules, func(rule confine.Rule) bool { return rule.Path == r.end })
		if err != nil || access == confine.Secret || ruled && !access.Visible() {
			continue
		}
		p := placed{confine.Rule{Access: confine.ReadOnly}, r}
		if revealed = append(revealed, p); !access.Visible() {
			layout.Rules = append(layout.Rules, p.resolved())
		}
	}
	return revealed
}

// place follows each rule's path, and drops the rules that have nothing to act on.
func (w walker) place(rules []confine.Rule) (kept []placed, err error) {
	for _, rule := range rules {
		r, err := w.walk(rule.Path)
		switch {
		case err == nil && r.end == "/" && !rule.Access.Visible(): // some accounts have it for their home
		case err == nil && r.end == os.DevNull: // where people link the files that they want empty
		case err == nil:
			kept = append(kept, placed{rule, r})
		case rule.Fixed && mayHaveBarred(rule, r, err):
			return nil, err
		}
	}
	for _, secret := range kept {
		for _, p := range kept {
			if secret.Access == confine.Secret && p.shows() && confine.Holds(secret.end, p.end) && !opens(kept, p, secret) {
				return nil, fmt.Errorf("%s leads into %s, which must stay hidden: name another folder", p.Path, secret.Path)
			}
		}
	}
	return kept, nil
}

// mayHaveBarred reports whether a program could have blocked the way to a path,
// to open it again once it has started without the rule. What is out of our own
// reach for good must not keep a program from starting.
func mayHaveBarred(rule confine.Rule, r route, err error) bool {
	if rule.Access == confine.Secret {
		return !errors.Is(err, fs.ErrNotExist)
	}
	var folder unix.Stat_t
	return errors.Is(err, fs.ErrPermission) && unix.Stat(r.end, &folder) == nil && int(folder.Uid) == os.Geteuid()
}

// exemptFrom reports whether the rule names, link for link, a place inside the
// secret. A link that a program has planted must not open it at the next start.
func (p placed) exemptFrom(secret placed) bool {
	inside := strings.TrimPrefix(p.end, secret.end)
	prefix, spelled := strings.CutSuffix(p.Path, inside)
	folder, _ := filepath.EvalSymlinks(prefix)
	return p.Exempt && inside != "" && spelled && folder == secret.end
}

// opens reports whether an exempt rule, which may be p itself, allows what p does.
func opens(rules []placed, p, secret placed) bool {
	return slices.ContainsFunc(rules, func(other placed) bool {
		return other.Access >= p.Access && confine.Holds(other.end, p.end) && confine.Holds(secret.end, other.end) && other.exemptFrom(secret)
	})
}

func pinsAndLinks(profile confine.Profile, rules []placed) (pins []string, links []confine.Link) {
	for _, p := range rules {
		for _, name := range p.names {
			if p.Fixed && name != "/" && !confine.Holds("/proc", name) && profile.Around(name) == confine.Writable {
				pins = append(pins, name)
			}
		}
		for _, link := range p.links {
			if p.shows() && !profile.Around(link.Path).Visible() && !slices.Contains(links, link) {
				links = append(links, link)
			}
		}
	}
	slices.Sort(pins)
	return slices.Compact(pins), links
}

// workingDir never lets a program inherit a folder, which would lead behind the covers.
func (w walker) workingDir(named string, profile confine.Profile) (string, error) {
	reach := func(dir string) (string, bool) {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return "", false
		}
		r, err := w.walk(dir)
		return r.end, err == nil && profile.At(r.end).Visible() && unix.Access(r.end, unix.X_OK) == nil
	}
	if dir, ok := reach(named); ok {
		return dir, nil
	}
	if named != "" {
		return "", fmt.Errorf("its working directory %s is missing or hidden from it: choose one that it may reach", named)
	}
	if dir, ok := reach(profile.Dir); ok {
		return dir, nil
	}
	return "/", nil
}

func unneededFolders(profile confine.Profile) (rules []confine.Rule) {
	if !profile.OnlySystem {
		return nil
	}
	entries, _ := os.ReadDir("/")
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink == 0 && !slices.Contains(strings.Fields(systemFolders), entry.Name()) {
			rules = append(rules, confine.Rule{Path: "/" + entry.Name(), Access: confine.Hidden})
		}
	}
	for _, path := range []string{"/run/media", "/var/home", "/var/mnt", "/var/srv"} {
		rules = append(rules, confine.Rule{Path: path, Access: confine.Hidden})
	}
	return rules
}
