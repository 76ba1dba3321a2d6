package install

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// relayVariables are those that a gated entry may set for Toolgate itself, besides the ones that start with TOOLGATE_, XDG_ or LC_.
const relayVariables = `PATH PATHEXT HOME USERPROFILE APPDATA LOCALAPPDATA SYSTEMROOT TMPDIR TEMP TMP LANG TZ DBUS_SESSION_BUS_ADDRESS
	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR`

// IgnoredVariables returns the variables that a gated entry sets, and that its local server does not get from there.
func IgnoredVariables(entry manifest.Server, record server.Record) (ignored []server.Variable) {
	if record.Command == nil {
		return nil
	}
	value := rawjson.Value(entry.Entry.Reveal())
	for _, m := range slices.Concat(value.Get("env").Object(), value.Get("envs").Object(), value.Get("environment").Object(), value.Get("transport", "env").Object()) {
		name := strings.ToUpper(m.Name())
		prefix, _, _ := strings.Cut(name, "_")
		if slices.Contains([]string{"TOOLGATE", "XDG", "LC"}, prefix) || slices.Contains(strings.Fields(relayVariables), name) || takesLive(record, m.Name()) {
			continue
		}
		text, isText := m.Value.Text()
		if !isText {
			text = string(m.Value)
		}
		ignored = append(ignored, server.Variable{Name: m.Name(), Value: secret.New(text)})
	}
	return ignored
}

func takesLive(record server.Record, name string) bool {
	return slices.ContainsFunc(record.LiveVariables(), func(v server.LiveVariable) bool { return v.Name == name })
}

// CanMove reports whether set-up can store an ignored variable. It cannot if the client may put another text in its place.
func CanMove(v server.Variable) bool {
	value := v.Value.Reveal()
	return !strings.HasPrefix(value, "$") && !slices.ContainsFunc([]string{"${", "{env:", "{file:"}, func(start string) bool { return strings.Contains(value, start) })
}

// StoredChange gives variables to the server of an entry that is gated already.
type StoredChange struct {
	Server    string
	Variables []string
	// Reason says why it is not made.
	Reason error
	// Failed is set if that was found only when the plan was applied.
	Failed bool

	step  *SetupStep
	edits []server.Edit
	// moved names the variables that are then taken out of the entry.
	moved []string
}

func (c *StoredChange) set(name string, value secret.Text) {
	c.Variables, c.edits = append(c.Variables, name), append(c.edits, server.Edit{Part: server.VariablePart, Name: name, Value: value})
}

// takeStoredValues separates the values for live variables of the gated entries' servers from those for new servers.
func (s *Setup) takeStoredValues(entries []manifest.Server, stored map[string]*server.Record, values registry.Values) (rest registry.Values, byServer map[string]registry.Values, err error) {
	rest, byServer = maps.Clone(values), map[string]registry.Values{}
	for name, value := range values {
		owner, input, _ := strings.Cut(name, ".")
		var receivers []string
		var forNew bool
		for _, entry := range entries {
			named := entry.ID == owner || entry.Name == owner
			if forNew = forNew || named && entry.Installable() && asks(entry, input); entry.Relay == nil || !s.isOurs(*entry.Relay) {
				continue
			}
			if record := stored[entry.Relay.Server]; record != nil && (named || record.Name == owner) && takesLive(*record, input) {
				receivers = append(receivers, record.Name)
			}
		}
		switch receivers = slices.Compact(slices.Sorted(slices.Values(receivers))); {
		case forNew, len(receivers) == 0:
		case len(receivers) > 1 && !slices.Contains(receivers, owner):
			return nil, nil, fmt.Errorf("%s is a variable of %s: say whose it is, as in %s.%[1]s", input, strings.Join(receivers, " and "), receivers[0])
		default:
			if len(receivers) == 1 {
				owner = receivers[0]
			}
			if delete(rest, name); byServer[owner] == nil {
				byServer[owner] = registry.Values{}
			}
			byServer[owner][input] = value
		}
	}
	return rest, byServer, nil
}

// planStoredChanges plans to store the values that were given for stored servers, and the variables that were added to entries which set-up has gated.
func (s *Setup) planStoredChanges(ctx context.Context, p *SetupPlan, req SetupRequest) error {
	for _, step := range p.steps() {
		if step.Action != KeepEntry || slices.ContainsFunc(req.Skip, step.isNamed) {
			continue
		}
		record := *step.Stored
		given := &StoredChange{Server: record.Name, step: step}
		for _, name := range slices.Sorted(maps.Keys(p.storedValues[record.Name])) {
			given.set(name, p.storedValues[record.Name][name])
		}
		delete(p.storedValues, record.Name)
		added, refused, err := s.addedVariables(ctx, step)
		if err != nil {
			return err
		}
		for _, change := range []*StoredChange{given, added, refused} {
			if change.Variables == nil {
				continue
			}
			if p.StoredChanges = append(p.StoredChanges, change); change.edits != nil {
				_, change.Reason = s.Importer.Servers.Installer.PlanChange(ctx, record.ID, ChangeOptions{Edits: change.edits})
			}
		}
		if added.Reason == nil {
			step.unset = added.moved
		}
	}
	return nil
}

// addedVariables divides the variables that were added to a gated entry into those that move into its server, and those that cannot.
func (s *Setup) addedVariables(ctx context.Context, step *SetupStep) (added, refused *StoredChange, err error) {
	record := *step.Stored
	added, refused = &StoredChange{Server: record.Name, step: step}, &StoredChange{Server: record.Name, step: step}
	ignored := IgnoredVariables(step.ImportItem.Server, record)
	if ignored == nil {
		return added, refused, nil
	}
	users, err := s.countUsers(ctx, record.ID)
	for _, v := range ignored {
		var why string
		switch isStored := !v.Value.IsZero() && record.Command.Getenv(v.Name) == v.Value.Reveal(); {
		case !step.wasGated, step.Committed != nil && step.Committed.InFile: // Somebody else may have written the entry.
			why = "set-up does not keep that entry"
		case isStored:
			added.Variables, added.moved = append(added.Variables, v.Name), append(added.moved, v.Name)
		case users > 1 || record.Everywhere():
			why = "others use that server too"
		case !CanMove(v):
			why = "its value is one that the client fills in"
		default:
			added.set(v.Name, v.Value)
			added.moved = append(added.moved, v.Name)
		}
		if why != "" {
			refused.Variables = append(refused.Variables, v.Name)
			refused.Reason = problem.New(problem.Conflict, "%s", why).With(record.StoreValue(v.Name))
		}
	}
	return added, refused, err
}

// changeStored tries each changed server, and stores it if it works. Otherwise its entry keeps the variables.
func (s *Setup) changeStored(ctx context.Context, p *SetupPlan, by string) {
	for _, change := range p.StoredChanges {
		if change.Reason != nil || change.edits == nil {
			continue
		}
		installer := s.installerFor(&SetupServer{ImportItem: change.step.ImportItem})
		options := ChangeOptions{Edits: change.edits, By: by}
		if change.step.Stored.Command != nil {
			options.Probe = func(record server.Record) error {
				if fromHere := installer.planner.variables.FromPresentProject(record.LiveVariables(), change.step.Project); len(fromHere) > 0 {
					return errLeadsHere(fromHere, "change the stored server itself, in a project that you trust")
				}
				_, err := installer.lister.probe(ctx, installer.planner.variables.forTrial(record.WithDisabled(false)))
				return err
			}
		}
		if _, err := installer.Change(ctx, change.step.Stored.ID, options); err != nil {
			if change.Reason, change.Failed = briefly(err), true; change.moved != nil {
				change.step.unset = nil
			}
		}
	}
}

// LiveSecrets names the live variables that are secret by their names or by their present values.
func (p Spec) LiveSecrets() (names []string) {
	for _, input := range p.Candidate.Inputs {
		if v := input.Live; v != nil && !v.ClientOnly && p.Values[input.Name].IsZero() &&
			(v.Secret || server.LiveVariable{Name: v.Name, Default: input.Present}.HasSecretDefault()) {
			names = append(names, v.Name)
		}
	}
	return names
}
