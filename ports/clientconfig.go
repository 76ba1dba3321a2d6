package ports

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// CommandLine writes and reads the command lines with which an MCP client starts a relay of Toolgate.
type CommandLine interface {
	// Program returns an absolute path of Toolgate that an entry can rely on.
	Program() (string, error)
	// ServerArgs returns the arguments that serve a local or remote server of this home.
	ServerArgs(id server.ID, local bool) []string
	// RunArgs returns the arguments that connect a runtime to one of the servers of its run.
	RunArgs(name string) []string
	// Parse reads a program with its arguments, and returns nil unless they start a relay.
	Parse(words []string) *manifest.Relay
}

// ClientEntry tells an MCP client how to start Toolgate for one server. Args come from
// [CommandLine.ServerArgs], and also mark the entry as that agent's and that home's.
type ClientEntry struct {
	Command string
	Args    []string
}

// ErrForeignEntry means that an entry of that name is the user's own, or
// another agent's or home's, and was left alone.
var ErrForeignEntry = errors.New("the name is taken")

// ClientConfig edits Toolgate's entries in a client's .mcp.json and nothing
// else in it. It uses the store, so it must not be called in a transaction.
type ClientConfig interface {
	// Check returns the error that Put would, without changing the file.
	Check(ctx context.Context, path, name string, entry ClientEntry) error
	// Put adds or updates an entry, making the file if there is none. It adds none
	// beside an entry that starts the same agent's merged view.
	Put(ctx context.Context, path, name string, entry ClientEntry) error
	// Delete removes an agent's entry. A missing entry or file is no error.
	Delete(ctx context.Context, path, name, agent string) error
	// WriteBackups writes the versions of the file that were kept into a folder, and returns their paths.
	WriteBackups(ctx context.Context, path, dir string) ([]string, error)
}

// Clients finds the configs of the MCP clients on the user's machine. It reads none
// of them, so a file that is broken or unreadable fails only when it is used.
type Clients interface {
	// Files returns the configs that one client reads, or with no name those of every client that is
	// on this machine. For each client the user's own come first, and the first of all is where a new
	// entry goes; it may not exist yet. Those of the project that the present folder is in follow.
	Files(client string) ([]ClientFile, error)
	// File returns a client's config at a path that the user names.
	File(client, path string) (ClientFile, error)
	// Plugins reads the clients' plugins that are switched on in the present folder.
	Plugins() []ClientPlugin
	// Written returns the configs that set-up has written and whose paths it has noted, wherever they lie.
	Written(ctx context.Context) ([]ClientFile, error)
	// Copies returns the files that hold one of the secrets, among the configs, their backups and the
	// editors' history of them. Those of one config are together. It passes over what it cannot read.
	Copies(ctx context.Context, configs []ClientPlace, secrets []secret.Text) []SecretCopy
}

// SecretCopy is a file that holds a secret.
type SecretCopy struct {
	Path string
	// Of is the config that the file is a copy of. InUse is set if it is that config itself.
	Of    ClientPlace
	InUse bool
	// OfValues is set if it is the file from which that config's client takes the values of variables.
	OfValues bool
	// Secrets are the positions of those that it holds, among the ones that were looked for.
	Secrets []int
}

// ClientPlace says whose a config is, and where it lies.
type ClientPlace struct {
	// Client is the name that a user types, and Title is what messages say.
	Client string `json:"client"`
	Title  string `json:"title"`
	Path   string `json:"path"`
	// Project is the folder that the config belongs to. It is empty for the user's own config.
	Project string `json:"project,omitempty"`
}

// ClientPlugin is a plugin of a client. Its servers are in no config of the user's, so set-up leaves them alone.
type ClientPlugin struct {
	// ClientPlace has the plugin's folder as its Path.
	ClientPlace
	Name    string
	Servers []manifest.Server
	// Disable is the client's command line that switches the plugin off.
	Disable []string
	// Err says why its servers are not known. Without a Name, it is not known which plugins there are.
	Err error
}

// ClientFile is the config in which one client keeps its servers. It uses the
// store, so it must not be called in a transaction.
type ClientFile interface {
	Place() ClientPlace
	// Read returns its text as UTF-8, which is empty if there is no file. It
	// fails for a file that could not be written.
	Read(ctx context.Context) ([]byte, error)
	// Servers returns the entries that the client uses. Of the options, the caller gives only Wording.
	Servers(ctx context.Context, options manifest.Options) ([]manifest.Server, error)
	// WouldChange reports whether Write would change the file, or why it would fail.
	WouldChange(ctx context.Context, entries []EntryChange) (bool, error)
	// Write makes all the entries start Toolgate, or none, and keeps a sealed backup.
	Write(ctx context.Context, entries []EntryChange) error
	// Undo takes back every Write, or with dryRun only says what that would do.
	Undo(ctx context.Context, dryRun bool) (UndoResult, error)
	// History says what set-up has done to the file since its last undo.
	History(ctx context.Context) (SetupHistory, error)
}

// SetupHistory is what set-up has done to one file.
type SetupHistory struct {
	// Written is set if there is something to undo.
	Written bool
	// Taken and Added are the work of a version that gave each client all of the agent's servers.
	// Taken are the relays that replaced the user's entries, and Added the paths of the new entries.
	Taken []manifest.Relay
	Added [][]string
	// Gated has the latest relay that any version has written in each place, unless it has dropped that since.
	Gated []GatedEntry
}

// GatedEntry is an entry that set-up has written. The user may have replaced it since.
type GatedEntry struct {
	Path  []string
	Relay manifest.Relay
	// Was is the user's own entry that it replaced, as JSON, if there was one.
	Was secret.Text
	// GoneProject is the folder that the entry is limited to, if that no longer exists.
	GoneProject string
}

// ProjectOfEntry returns the folder to which a path of keys in a user's config limits an entry, if it does.
func ProjectOfEntry(path []string) string {
	if len(path) > 3 && path[0] == "projects" {
		return path[1]
	}
	return ""
}

// EntryLabel names the entry at a path of keys, with its project if it has one.
func EntryLabel(path []string) string {
	if project := ProjectOfEntry(path); project != "" {
		return path[len(path)-1] + " (in " + project + ")"
	}
	return path[len(path)-1]
}

// EntryChange is an entry to put in a client's config.
type EntryChange struct {
	// Entry is zero for one whose command stays as it is.
	ClientEntry
	Name string
	// Drop takes the entry out.
	Drop bool
	// Path leads to the entry that it replaces, and Was is that entry as JSON
	// when it was read. Both are empty for a new one.
	Path []string
	Was  secret.Text
	// Committed is that of the server that the entry was read as, with the user's decision.
	Committed *manifest.Committed
	// Pass are the live variables that the entry is to hand on to its relay.
	Pass []manifest.PassedVariable
	// Unset names the variables to take out of an entry that is gated already.
	Unset []string
	// Secrets are taken out of the comments that belong to it.
	Secrets []secret.Text
	// Timeout is how long the client must at least wait for a tool.
	Timeout time.Duration
}

// UndoResult says what an undo did.
type UndoResult struct {
	// Exact is set if the file is again what it was, byte for byte.
	Exact bool `json:"exact"`
	// These name entries, as [EntryLabel] does. Kept are those that the user has since replaced or removed.
	Restored []string `json:"restored"`
	Removed  []string `json:"removed"`
	Kept     []string `json:"kept"`
}
