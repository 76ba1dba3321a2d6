package install

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
)

// PresentFolder is the folder in which set-up runs. It may be anybody's clone, so an entry that
// belongs to no project is tried there only if it needs a project, and only once a person has agreed.
type PresentFolder struct {
	Path string
	// Has reports whether a relative path names something in it.
	Has func(name string) bool
}

// projectTools take what they run from the files of their working folder.
const projectTools = "make just task npm pnpm yarn bun deno uv poetry pipenv pdm hatch bundle cargo go dotnet mvn gradle docker-compose"

// NeedsProject reports whether a command without a folder of its own seems to use its client's.
func NeedsProject(command *server.Command) bool {
	if command == nil || command.Dir != "" || command.Author == server.Publisher {
		return false
	}
	words := command.Words()
	return slices.Contains(strings.Fields(projectTools), manifest.ProgramName(words[0])) && !slices.ContainsFunc(words[1:], filepath.IsAbs) &&
		scan.Command(*command, scan.ProtectedFolders{}).Package.Name == "" || relativePath(command) != ""
}

// relativePath returns the first relative path among a command's words, also in a shell's command line.
func relativePath(command *server.Command) string {
	if isRelativeProgram(command.Program) {
		return command.Program
	}
	args := command.Words()[1:]
	if launch, ok := scan.ParseLauncherCommand(command); ok { // A package's name may end as a script's does.
		args = launch.Args
	}
	for _, arg := range args {
		if filepath.IsAbs(arg) { // It may have spaces in it.
			continue
		}
		for word := range strings.FieldsSeq(arg) {
			if word = word[strings.Index(word, "=")+1:]; sandbox.IsRelativePath(word) {
				return word
			}
		}
	}
	return ""
}

func isRelativeProgram(program string) bool {
	return filepath.Base(program) != program && !filepath.IsAbs(program)
}

// isLocalAndUnbound reports whether a new local server comes from an entry that belongs to no project.
func (s *SetupServer) isLocalAndUnbound() bool {
	return s.Stored == nil && s.Project == "" && s.record.Command != nil
}

// takesCodeFromHere reports whether Toolgate itself would take a server's program, package or folder from the present folder.
func (s *Setup) takesCodeFromHere(planned *SetupServer) bool {
	command, packages := planned.record.Command, s.Importer.Servers.Packages.folder
	if written, err := planned.Spec.Candidate.Resolve(planned.Spec.Values); err == nil && !filepath.IsAbs(written.Command.Dir) && filepath.IsAbs(command.Dir) {
		return true
	}
	if command.Dir != "" {
		return false
	}
	var paths []string
	if isRelativeProgram(command.Program) {
		paths = append(paths, command.Program)
	}
	if launch, ok := scan.ParseLauncherCommand(command); ok {
		if packages != nil && packages.FindProgram(planned.record, true) != packages.FindProgram(planned.record, false) {
			return true
		}
		if paths = append(paths, launch.With...); launch.Package.Name == "" {
			paths = append(paths, strings.TrimPrefix(launch.Package.Spec, "file:"))
		}
		for _, option := range launch.Options {
			paths = append(paths, option.Value)
		}
	}
	return slices.ContainsFunc(paths, func(name string) bool { return name != "" && !filepath.IsAbs(name) && s.Here.Has(name) })
}

func (s *SetupServer) needsProject() bool {
	return NeedsProject(s.record.Command) || slices.ContainsFunc(s.Spec.Live(), func(v server.LiveVariable) bool { return manifest.IsProjectFolder(v.Name) })
}

// settleFolder holds back the trial of a server that cannot even be started without the present folder, or that a
// variable leads there. One whose only trial follows a person's consent anyway gets the folder too, if it seems to need that.
func (s *Setup) settleFolder(planned *SetupServer, mayAsk bool) {
	if planned.Failure != nil || planned.Stored != nil || planned.record.Command == nil {
		return
	}
	switch fromHere := s.variablesFromHere(planned); {
	case planned.Project != "" && len(fromHere) > 0:
		planned.fail(errLeadsHere(fromHere, "run the set-up in "+planned.Project))
	case planned.Project != "":
	case len(fromHere) > 0, s.takesCodeFromHere(planned), planned.Consent != nil && planned.needsProject():
		s.askForFolder(planned, mayAsk)
	}
}

// variablesFromHere is [Variables.FromPresentProject] for a new server's live variables, and for
// those whose present values are to be stored, as one in a program's path is.
func (s *Setup) variablesFromHere(planned *SetupServer) []server.LiveVariable {
	candidate, variables := planned.Spec.Candidate, planned.Spec.Live()
	add := func(name string, value secret.Text) {
		candidate.Inputs = append(slices.Clip(candidate.Inputs), registry.Input{Name: name, Present: value})
		variables = append(variables, server.LiveVariable{Name: name})
	}
	for _, name := range slices.Sorted(maps.Keys(planned.InProgram)) {
		add(name, planned.InProgram[name])
	}
	for _, input := range planned.Spec.Candidate.Inputs {
		if value := planned.Spec.Values[input.Name]; !value.IsZero() && planned.Given[input.Name].IsZero() {
			add(input.Name, value)
		}
	}
	return s.Importer.Servers.Variables.of(candidate).FromPresentProject(variables, planned.Project)
}

func errLeadsHere(variables []server.LiveVariable, advice string) error {
	return problem.New(problem.Denied, "with the present value of %s it would use this folder's files", server.References(variables)).With(problem.Advise(advice))
}

// retryHere returns whether it has dealt with a server that has failed without a project, and seems to need one.
func (s *Setup) retryHere(planned *SetupServer, mayAsk bool) bool {
	if planned.Consent != nil || !planned.isLocalAndUnbound() || !planned.needsProject() {
		return false
	}
	if name := relativePath(planned.record.Command); name != "" && !s.Here.Has(name) {
		planned.fail(problem.New(problem.NotFound, "it looks for %s wherever its client is started, and the present folder has none", name).With(
			problem.Advise("run the set-up in a project of yours that has it, or write the full path in its entry")))
		return true
	}
	s.askForFolder(planned, mayAsk)
	return true
}

func (s *Setup) askForFolder(planned *SetupServer, mayAsk bool) {
	if !mayAsk {
		planned.fail(problem.New(problem.Denied, "it uses the files of the folder that it starts in, so it is tried only once you agree").With(
			problem.Advise("run the set-up at a terminal, in a project that you trust")))
		return
	}
	planned.Consent = cmp.Or(planned.Consent, &Consent{})
	planned.Consent.Folder = s.Here.Path
}

// installerFor returns the installer that tries a server in its project, in the folder that was agreed to, or in none.
func (s *Setup) installerFor(planned *SetupServer) *Installer {
	installer, folder := *s.Importer.Servers.Installer, cmp.Or(planned.Project, cmp.Or(planned.Consent, &Consent{}).Folder)
	installer.lister, installer.planner = new(*installer.lister), new(*installer.planner)
	installer.lister.dial, installer.planner.variables = s.DialIn(folder), new(*installer.planner.variables)
	installer.planner.variables.trialFolder = cmp.Or(folder, installer.planner.variables.trialFolder)
	return &installer
}
