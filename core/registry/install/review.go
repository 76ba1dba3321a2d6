package install

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
)

// mask stands for a hidden value, and elision for the hidden rest of a URL.
const mask, elision = "[secret]", "/..."

// Review is exactly what the approvers of a request would see.
type Review struct {
	Preview
	// Values are those that the requester can mark secret, or has marked.
	Values []RequestValue `json:"values"`
}

// RequestValue is an argument, a variable's value, the working folder or a remote server's path.
type RequestValue struct {
	// Name is arg.N (counted from 1), env.NAME, dir or url.
	Name   string `json:"name"`
	Shown  string `json:"shown"`
	Marked bool   `json:"marked"`
}

// Review hides the values that are named in secrets, and all that are not evidently settings. The program,
// its package, the names of flags and a remote server's host are always shown, since they are what the
// approvers decide on.
func (pl *Planner) Review(spec Spec, secrets ...string) (Review, error) {
	review := spec.Preview().review(secrets)
	var names []string
	for _, value := range review.Values {
		names = append(names, value.Name)
	}
	// The name is not quoted, since it may be the value itself.
	if slices.ContainsFunc(secrets, func(name string) bool { return !slices.Contains(names, name) }) {
		return Review{}, problem.InField("secret", errors.New("the values that can be marked secret are: "+cmp.Or(strings.Join(names, ", "), "none")))
	}
	if review.Reach != nil {
		review.Reach = new(maskReach(*review.Reach, pl.reachOfShown(spec, review.Preview)))
	}
	return review, nil
}

// A slot is a place in a preview that holds a value. The value is in text, after a prefix that names it.
type slot struct {
	name   string
	text   *string
	prefix string
	// about is the flag or the variable that the value is for.
	about string
}

func (s slot) value() string { return (*s.text)[len(s.prefix):] }

// slots returns the places of a local server's arguments, variables and folder.
func (v *Preview) slots() (all []slot) {
	for i := 1; i < len(v.Command); i++ {
		s := slot{name: "arg." + strconv.Itoa(i), text: &v.Command[i]}
		flag, _, assigned := strings.Cut(v.Command[i], "=")
		switch before := v.Command[i-1]; {
		case !assigned && (len(flag) == len("-y") && flag[0] == '-' || strings.HasPrefix(flag, "--") && server.IsPlain(flag)):
			continue // A flag's name is not a value.
		case assigned && strings.HasPrefix(flag, "--") && server.IsPlain(flag):
			s.prefix, s.about = flag+"=", flag
		case strings.HasPrefix(before, "-") && !strings.HasPrefix(before, "--no-") && !strings.Contains(before, "=") && !strings.HasPrefix(flag, "--"):
			s.about = before
		}
		if s.value() != v.Package {
			all = append(all, s)
		}
	}
	for i, variable := range v.Env {
		if name, _, assigned := strings.Cut(variable, "="); assigned {
			all = append(all, slot{name: "env." + name, text: &v.Env[i], prefix: name + "=", about: name})
		}
	}
	return append(all, slot{name: "dir", text: &v.Dir})
}

// findPackage completes a preview of store format 1, which does not name its package.
func (v *Preview) findPackage() {
	if v.Package == "" && len(v.Command) > 0 {
		v.Package = scan.Command(server.NewCommand(v.Command), scan.ProtectedFolders{}).Package.Spec
	}
}

// review hides the values of a preview, but leaves its Reach as it is. Reviewing the result again changes
// nothing.
func (v Preview) review(secrets []string) Review {
	v.findPackage()
	v.Command, v.Env = slices.Clone(v.Command), slices.Clone(v.Env)
	slots, marked := v.slots(), map[string]bool{}
	for _, s := range slots { // A text that is marked secret is also hidden wherever else it appears.
		marked[s.value()] = marked[s.value()] || slices.Contains(secrets, s.name)
	}
	var values []RequestValue
	for _, s := range slots {
		if s.value() == "" {
			continue
		}
		shown := plainPart(s.about, s.value())
		if marked[s.value()] {
			shown = mask
		}
		*s.text = s.prefix + shown
		if named := slices.Contains(secrets, s.name); named || shown != mask {
			values = append(values, RequestValue{s.name, *s.text, named})
		}
	}
	if origin, rest := splitURL(v.URL); rest != "" {
		named := slices.Contains(secrets, "url")
		if named || !server.IsPlain(rest) {
			rest = elision
		}
		if v.URL = origin + rest; named || rest != elision {
			values = append(values, RequestValue{"url", v.URL, named})
		}
	}
	return Review{v, values}
}

// plainPart returns as much of a value as is evidently no credential. For a URL, that is at most its
// origin.
func plainPart(about, value string) string {
	if server.IsSecretName(about) {
		return mask
	}
	if server.IsPlain(value) {
		return value
	}
	if name, rest, _ := strings.Cut(value, "="); rest != "" && !strings.Contains(rest, "=") && server.IsPlain(name) {
		return name + "=" + plainPart(name, rest)
	}
	u, err := url.Parse(value)
	// In a URL with a login, a piece of a password that holds a slash would pass for the host.
	if err != nil || u.Host == "" || !server.IsPlain(u.Host) || strings.Contains(value, "@") {
		return mask
	}
	if origin := u.Scheme + "://" + u.Host; strings.TrimSuffix(value, "/") != origin {
		return origin + elision
	}
	return value
}

// splitURL splits a remote server's address after its host. The address may hold placeholders.
func splitURL(address string) (origin, rest string) {
	scheme, host, found := strings.Cut(address, "://")
	if !found {
		return address, ""
	}
	if at := strings.IndexAny(host, "/?#"); at >= 0 {
		host, rest = host[:at], host[at:]
	}
	return scheme + "://" + host, rest
}

// reachOfShown returns what a server would be given if it had no values but the shown ones.
func (pl *Planner) reachOfShown(spec Spec, shown Preview) sandbox.Reach {
	record, err := spec.resolve()
	if err != nil {
		return sandbox.Reach{}
	}
	command := server.NewCommand(shown.Command)
	command.Limits, command.Author = spec.Limits, record.Command.Author
	if shown.Dir != mask {
		command.Dir = shown.Dir
	}
	for _, variable := range shown.Env {
		name, value, _ := strings.Cut(variable, "=")
		command.Env = append(command.Env, server.Variable{Name: name, Value: secret.New(value)})
	}
	for _, s := range shown.slots() {
		command.Typed = append(command.Typed, secret.New(s.value()))
	}
	if resolved, err := pl.ResolvePaths(command); err == nil {
		command = resolved
	}
	record.Command = &command
	return pl.Reach(record)
}

// maskReach hides each path and host that is not also in public. Approvers still see that one is given.
func maskReach(reach, public sandbox.Reach) sandbox.Reach {
	known := map[string]bool{"": true, public.DataFile: true, public.Home: true}
	for _, name := range slices.Concat(public.Folders, public.ReadFolders, public.Sources, public.Databases, public.Missing, public.Likely, public.Network.Hosts) {
		known[name] = true
	}
	for _, withheld := range public.Withheld {
		known[withheld.Path] = true
	}
	hide := func(name *string) {
		if !known[*name] {
			*name = mask
		}
	}
	for _, names := range []*[]string{&reach.Folders, &reach.ReadFolders, &reach.Sources, &reach.Databases, &reach.Missing, &reach.Likely, &reach.OwnData, &reach.Network.Hosts} {
		*names = slices.Clone(*names)
		for i := range *names {
			hide(&(*names)[i])
		}
	}
	reach.Withheld = slices.Clone(reach.Withheld)
	for i := range reach.Withheld {
		hide(&reach.Withheld[i].Path)
	}
	hide(&reach.DataFile)
	hide(&reach.Home)
	reach.Links = slices.DeleteFunc(slices.Clone(reach.Links), func(link sandbox.Link) bool { return !slices.Contains(public.Links, link) })
	return reach
}

// dropValues keeps only the program, its package, the names of the variables and a remote server's host.
// It reports whether anything was dropped.
func (v *Preview) dropValues() (dropped bool) {
	var command, env []string
	if v.findPackage(); len(v.Command) > 0 {
		command = append([]string{v.Command[0]}, strings.Fields(v.Package)...)
	}
	for _, variable := range v.Env {
		name, _, _ := strings.Cut(variable, "=")
		env = append(env, name)
	}
	origin, rest := splitURL(v.URL)
	dropped = !slices.Equal(command, v.Command) || !slices.Equal(env, v.Env) || rest != "" || v.Dir != "" || v.Reach != nil
	v.Command, v.Env, v.URL, v.Dir, v.Reach = command, env, origin, "", nil
	return dropped
}
