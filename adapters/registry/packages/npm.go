package packages

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

type npm struct{ launchedServer }

// npmLock is what we read of a package-lock.json. The project's own entry has the empty name.
type npmLock struct {
	Packages map[string]struct {
		Version, Resolved      string
		Link, HasInstallScript bool
		Optional               bool
		Dependencies, Bin      map[string]string
	}
}

// noProgram replaces Git and the shell while npm has the login. To fetch a
// dependency from Git, npm would otherwise run that repository's scripts.
const noProgram = "toolgate-runs-no-code-here"

// environ returns npm's environment. The command's options go there and not on its
// command line, since an option may hold a login.
func (n npm) environ() []string {
	env := n.userEnviron()
	for _, o := range n.launch.Options {
		name, negated := strings.CutPrefix(o.Name, "no-")
		value := cmp.Or(o.Value, fmt.Sprint(!negated))
		if slices.Contains([]string{"userconfig", "globalconfig", "cache", "cafile"}, name) {
			value = n.localPath(value)
		}
		env = setenv(env, npmPrefix+name+"="+value)
	}
	return env
}

func (n npm) ownRegistry() bool {
	return npmSettings(n.environ(), n.UserHome).registryOf(n.launch.Package.Name) != ""
}

// runAsUser runs npm with the user's settings and login, and so that it runs no package's code.
func (n npm) runAsUser(ctx context.Context, dir string, args ...string) ([]byte, error) {
	tool, err := n.neededTool()
	if err != nil {
		return nil, err
	}
	node, err := n.node(ctx)
	if err != nil {
		return nil, err
	}
	// With a package.json of its own and no workspaces, npm looks for no project further up.
	if manifest := filepath.Join(dir, "package.json"); !exists(manifest) {
		if err := os.WriteFile(manifest, []byte(`{"name":"server"}`), files.FileMode); err != nil {
			return nil, err
		}
	}
	env := setenv(n.environ(), "PATH="+joinPath(filepath.Dir(node.Path), getenv(n.Environ, "PATH")),
		npmPrefix+"git="+noProgram, npmPrefix+"script_shell="+noProgram, npmPrefix+"allow_git=none", npmPrefix+"node_options")
	// npm sends a login in a registry's address for a package's description, but not for its archive.
	for name, value := range npmSettings(env, n.UserHome) {
		if u, err := url.Parse(value); err == nil && u.User != nil && strings.HasSuffix(name, "registry") {
			password, _ := u.User.Password()
			env = append(env, fmt.Sprintf("%s//%s%s/:_auth=%s", npmPrefix, u.Host, strings.TrimSuffix(u.Path, "/"), base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))))
		}
	}
	return n.run(ctx, n.Spawn, dir, env, slices.Concat([]string{tool}, args, strings.Fields(`--ignore-scripts --workspaces=false --global=false
		--location=project --dry-run=false --package-lock --save --lockfile-version=3 --omit-lockfile-registry-resolved --install-links=false
		--install-strategy=hoisted --bin-links --no-audit --no-fund --no-update-notifier --no-progress --no-color --loglevel=error --logs-max=0`))...)
}

func (n npm) resolve(ctx context.Context, dir, version string) (found server.Package, err error) {
	main := n.launch.Package
	specs := append([]string{main.Spec}, n.launch.With...)
	switch {
	case n.launch.No:
		return found, errors.New("it is not installed here, and the command forbids npx to download it")
	case main.Name == "" || slices.ContainsFunc(n.launch.With, func(spec string) bool { return strings.Contains(spec, ":") || strings.HasPrefix(spec, ".") }):
		return found, errLauncherOnly
	case version != "":
		specs[0] = main.SpecFor(version)
	}
	if err := n.checkProject(ctx, dir); err != nil {
		return found, err
	}
	n.Progress(n.record, "looking up "+specs[0])
	if _, err := n.runAsUser(ctx, dir, slices.Concat([]string{"install", "--package-lock-only", "--save-exact", "--save-prod"}, specs)...); err != nil {
		if strings.Contains(err.Error(), "EALLOWGIT") || strings.Contains(err.Error(), noProgram) {
			return found, errLauncherOnly
		}
		return found, err
	}
	var lock npmLock
	file := filepath.Join(dir, "package-lock.json")
	if err := readJSON(file, &lock); err != nil {
		return found, err
	}
	found = server.Package{Name: main.Name, Version: lock.Packages["node_modules/"+main.Name].Version, Unsaved: &server.PackageLock{Text: readText(file)}}
	for _, entry := range lock.Packages {
		// An entry that still has an address is an archive that a package names directly.
		if entry.Link || entry.Resolved != "" && (!strings.HasPrefix(entry.Resolved, "http") || server.HasLogin(entry.Resolved)) {
			return found, errLauncherOnly
		}
		found.Builds = found.Builds || entry.HasInstallScript
	}
	return found, nil
}

// checkProject refuses to ask the public registry for a package that npx would take from the project's.
func (n npm) checkProject(ctx context.Context, dir string) error {
	file, project := n.projectSettings()
	named := project.registryOf(n.launch.Package.Name)
	if named == "" || n.ownRegistry() {
		return nil
	}
	public, err := n.runAsUser(ctx, dir, "config", "get", "registry")
	if err == nil && strings.TrimRight(named, "/") != strings.TrimRight(string(public), "/\r\n") {
		err = fmt.Errorf("%s names a registry for it, and a project's settings do not count: put that line into ~/.npmrc, or give npx --registry", file)
	}
	return err
}

func (n npm) versions(ctx context.Context, dir string) (versions []string, err error) {
	spec := n.launch.Package.Spec
	if n.launch.Package.IsExact() {
		spec = n.launch.Package.Name
	}
	// With the user's cache, npm would answer from it while the registry is down.
	text, err := n.runAsUser(ctx, dir, "view", spec, "version", "--json", "--fetch-retries=0", "--cache="+filepath.Join(dir, "cache"))
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, &versions) != nil {
		versions = []string{strings.Trim(string(text), "\" \r\n")}
	}
	return versions, nil
}

func (n npm) runtime(ctx context.Context) (string, error) {
	node, err := n.node(ctx)
	return node.ABI, err
}

func (n npm) install(ctx context.Context, dir string, locked server.PackageLock) (r receipt, err error) {
	var lock npmLock
	if err := json.Unmarshal([]byte(locked.Text), &lock); err != nil {
		return r, err
	}
	manifest := struct {
		Name         string            `json:"name"`
		Dependencies map[string]string `json:"dependencies"`
	}{"server", lock.Packages[""].Dependencies}
	if err := errors.Join(writeJSON(filepath.Join(dir, "package.json"), manifest), files.Replace(filepath.Join(dir, "package-lock.json"), []byte(locked.Text))); err != nil {
		return r, err
	}
	if _, err := n.runAsUser(ctx, dir, "ci"); err != nil {
		return r, err
	}
	if err := os.RemoveAll(filepath.Join(dir, "node_modules", ".package-lock.json")); err != nil { // That file may hold the registry's address with its login.
		return r, err
	}
	if n.record.Command.Package.Builds {
		if err := n.build(ctx, dir, lock); err != nil {
			return r, fmt.Errorf("its install scripts failed: %w", err)
		}
	}
	r.Programs = map[string]string{}
	main := n.record.Command.Package.Name
	for _, folder := range append(slices.Sorted(maps.Keys(lock.Packages)), "node_modules/"+main) {
		for name, file := range lock.Packages[folder].Bin {
			if file = path.Join(folder, file); strings.Count(folder, "node_modules/") == 1 && within(dir, filepath.Join(dir, file)) {
				r.Programs[name] = file
			}
		}
	}
	r.Default = defaultProgram(main, lock.Packages["node_modules/"+main].Bin)
	return r, nil
}

// build runs the install scripts. Of the user's settings they get those that say how to build, and where binaries are mirrored.
func (n npm) build(ctx context.Context, dir string, lock npmLock) error {
	own := npmSettings(n.environ(), n.UserHome).only(func(name string) bool {
		name = strings.ReplaceAll(name, "_", "-")
		return !isLogin(name) && (strings.HasSuffix(name, "mirror") || strings.HasSuffix(name, "-binary-host") || slices.Contains(strings.Fields(`ignore-scripts
			nodedir disturl dist-url python make build-from-source proxy https-proxy noproxy cafile strict-ssl`), name))
	})
	if own["ignore-scripts"] == "true" {
		return nil
	}
	tool, err := n.neededTool()
	if err != nil {
		return err
	}
	node, err := n.node(ctx)
	if err != nil {
		return err
	}
	mirrors, readable, err := n.mirrors(n.environ())
	if err != nil {
		return err
	}
	words := []string{tool}
	target, _ := filepath.EvalSymlinks(tool)
	prefix := nodePrefix(node.Path)
	for _, script := range []string{target, filepath.Join(prefix, "lib/node_modules/npm/bin/npm-cli.js")} {
		if strings.HasSuffix(script, ".js") && exists(script) { // Started directly, it needs no version manager.
			words, readable = []string{node.Path, script}, append(readable, filepath.Join(script, "..", ".."))
			break
		}
	}
	if headers := filepath.Join(prefix, "include", "node"); own["nodedir"] == "" && exists(filepath.Join(headers, "uv.h")) { // conda keeps that file elsewhere.
		own["nodedir"] = prefix // node-gyp then need not download the headers.
	}
	for _, path := range []string{filepath.Join(own["nodedir"], "include", "node"), own["cafile"]} {
		if filepath.IsAbs(path) && exists(path) {
			readable = append(readable, path)
		}
	}
	n.Progress(n.record, "running its install scripts")
	env := setenv(n.Inherited, slices.Concat(n.switchVariables(), mirrors, own.variables(), []string{"PATH=" + joinPath(filepath.Dir(node.Path), getenv(n.Inherited, "PATH"))})...)
	rebuild := func(folders ...string) error {
		_, err := n.run(ctx, n.Confined(ctx, n.record, []string{dir}, readable), dir, env,
			slices.Concat(words, []string{"rebuild", "--prefix=" + dir, "--no-update-notifier", "--no-color", "--loglevel=error"}, folders)...)
		return err
	}
	if err = rebuild(); err == nil {
		return nil
	}
	// "npm install" leaves out an optional package whose script fails, but "npm rebuild" gives up.
	root, openErr := os.OpenRoot(dir) // The scripts may have made links that lead outside.
	if openErr != nil {
		return openErr
	}
	defer root.Close()
	removed := false
	for _, folder := range slices.Sorted(maps.Keys(lock.Packages)) {
		if entry := lock.Packages[folder]; entry.Optional && entry.HasInstallScript && exists(filepath.Join(dir, folder)) && rebuild("./"+folder) != nil {
			removed = root.RemoveAll(folder) == nil || removed
		}
	}
	if removed {
		return rebuild()
	}
	return err
}

// switchVariables returns the server's variables that only turn something on or off, such
// as an install script's download or its telemetry. Such a value is no secret.
func (n npm) switchVariables() (env []string) {
	for _, v := range n.record.Command.Env {
		if slices.Contains(strings.Fields("0 1 true false yes no on off"), strings.ToLower(v.Value.Reveal())) {
			env = append(env, v.Name+"="+v.Value.Reveal())
		}
	}
	return env
}

// defaultProgram returns the one of a package's programs that npx runs, or nothing.
func defaultProgram(name string, bin map[string]string) string {
	if _, found := bin[path.Base(name)]; found {
		return path.Base(name)
	}
	if len(slices.Compact(slices.Sorted(maps.Values(bin)))) == 1 {
		return slices.Min(slices.Collect(maps.Keys(bin)))
	}
	return ""
}

func (n npm) intact(dir string, r receipt) bool {
	return exists(filepath.Join(dir, cmp.Or(r.Programs[r.Default], "package.json")))
}

func (n npm) start(ctx context.Context, dir string, r receipt) (ports.Installation, error) {
	bin, name := filepath.Join(dir, "node_modules", ".bin"), cmp.Or(n.launch.Program, r.Default)
	file, found := r.Programs[name]
	switch {
	case found:
		// A script may check the name that it was started by, which under npx is the link's.
		if file = filepath.Join(dir, file); !onWindows && within(dir, filepath.Join(bin, name)) {
			file = filepath.Join(bin, name)
		}
		return n.startFile(ctx, file, bin, dir)
	case name == "":
		return ports.Installation{}, fmt.Errorf("it has no program of its own name: name one with `npx -p PACKAGE PROGRAM` (it has %q)", slices.Sorted(maps.Keys(r.Programs)))
	}
	// As in "npx -p PACKAGE node script.js".
	program, err := n.find(name)
	return ports.Installation{Command: n.command(program, nil, bin), Code: []string{dir}}, err
}
