package install

import (
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// find returns the stored server that an earlier import of this one made. The
// name counts too, since two accounts may be at one address.
func (r review) find(name string, wanted server.Record) *server.Record {
	for i, stored := range r.stored {
		if !strings.EqualFold(stored.Name, name) && (!numbered(stored.Name, name) || slices.Contains(r.names, stored.Name)) {
			continue
		}
		if r.same(wanted, stored) {
			return &r.stored[i]
		}
	}
	return nil
}

func (r review) repeats(wanted server.Record, earlier ImportItem) bool {
	record, err := earlier.Spec.Candidate.Resolve(earlier.Spec.Values)
	return err == nil && r.same(wanted, record) && r.same(record, wanted)
}

func (r review) same(wanted, stored server.Record) bool {
	return wanted.Remote != nil && stored.Remote != nil && sameRemote(*wanted.Remote, *stored.Remote) ||
		wanted.Command != nil && stored.Command != nil && r.sameCommand(*wanted.Command, *stored.Command)
}

// numbered reports whether name is what [registry.UniqueName] may make of base.
func numbered(name, base string) bool {
	second := strings.TrimSuffix(registry.UniqueName(base, []string{base}), "2")
	number, found := strings.CutPrefix(strings.ToLower(name), strings.ToLower(second))
	_, err := strconv.Atoi(number)
	return found && err == nil
}

// sameRemote allows for a token that was given when the server was connected.
func sameRemote(wanted, stored server.Remote) bool {
	return wanted.URL.Equal(stored.URL) && (wanted.Token.IsZero() || wanted.Token.Equal(stored.Token)) &&
		slices.EqualFunc(wanted.Headers, stored.Headers, func(a, b server.Header) bool { return a.Name == b.Name && a.Value.Equal(b.Value) })
}

func (r review) sameCommand(wanted, stored server.Command) bool {
	if anchored, err := r.Installs.Anchor(wanted); err == nil {
		wanted.Program = anchored.Program
		if stored.Dir != "" { // else a file that it has since made here would tie it to this folder
			wanted.Dir = anchored.Dir
		}
	}
	lacking := func(v server.Variable) bool {
		return !slices.ContainsFunc(stored.Env, func(other server.Variable) bool { return other.Name == v.Name && other.Value.Equal(v.Value) })
	}
	return wanted.Program == stored.Program && wanted.Dir == stored.Dir && slices.EqualFunc(wanted.Args, stored.Args, secret.Text.Equal) &&
		len(wanted.Env) == len(stored.Env) && !slices.ContainsFunc(wanted.Env, lacking)
}
