package clientconfig

import (
	"bytes"
	"context"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// copyNames are the names that editors, tools and people give a copy beside a config. NAME is
// the config's name, and STEM is that without its extension.
const copyNames = `NAME.bak* NAME.backup* NAME.corrupted* NAME.old NAME.orig NAME.save NAME.tmp* NAME~ NAME.~*~ .NAME.sw? #NAME#
	STEM.bak* STEM.backup* STEM.old* STEM?copy* STEM?-?copy*`

// historyFolders are the places in which VS Code and the editors made from it keep a copy of each file that they save.
var historyFolders = []string{"APPS/*/User/History", "$VSCODE_PORTABLE/user-data/User/History", "~/.*-server*/data/User/History"}

// maxCopies bounds the entries that are looked at in one folder.
const maxCopies = 20000

// Copies implements [ports.Clients].
func (m *Machine) Copies(ctx context.Context, configs []ports.ClientPlace, secrets []secret.Text) (copies []ports.SecretCopy) {
	if len(secrets) == 0 {
		return nil
	}
	spellings, seen := spellingsOf(secrets), map[string]bool{}
	search := func(name string, found ports.SecretCopy) {
		if seen[name] || ctx.Err() != nil {
			return
		}
		seen[name], found.Path = true, name
		content := readCopy(name)
		for i, ways := range spellings {
			if slices.ContainsFunc(ways, func(way []byte) bool { return bytes.Contains(content, way) }) {
				found.Secrets = append(found.Secrets, i)
			}
		}
		if found.Secrets != nil {
			copies = append(copies, found)
		}
	}
	for _, config := range configs {
		search(config.Path, ports.SecretCopy{Of: config, InUse: true})
	}
	history := m.system.history(configs)
	for _, config := range configs {
		for _, name := range slices.Concat(m.system.backupsOf(config), history[filepath.Base(config.Path)]) {
			search(name, ports.SecretCopy{Of: config})
		}
		if client, err := FindClient(config.Client); err == nil && client.valueFile != "" {
			search(filepath.Join(filepath.Dir(client.Path(m.system)), client.valueFile), ports.SecretCopy{Of: config, InUse: true, OfValues: true})
		}
	}
	return copies
}

// spellingsOf returns each secret as it is, and as a string of JSON or TOML may have it.
func spellingsOf(secrets []secret.Text) (all [][][]byte) {
	for _, s := range secrets {
		quoted := rawjson.String(s.Reveal())
		escaped := string(quoted[1 : len(quoted)-1])
		ways := []string{
			s.Reveal(), escaped, strings.ReplaceAll(escaped, "/", `\/`),
			strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`).Replace(escaped),
		}
		slices.Sort(ways)
		var spelled [][]byte
		for _, way := range slices.Compact(ways) {
			spelled = append(spelled, []byte(way))
		}
		all = append(all, spelled)
	}
	return all
}

// readCopy returns a file's text, or nothing if it is unreadable, no regular file, or too large for a config.
func readCopy(name string) []byte {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > manifest.MaxSize {
		return nil
	}
	content, _ := os.ReadFile(name)
	if text, err := files.DecodeText(content); err == nil {
		return text
	}
	return content
}

// entriesOf returns the names in a folder, as far as it can be read.
func entriesOf(folder string) []string {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxCopies)
	slices.Sort(names)
	return names
}

// backupsOf returns the copies that lie beside a config, and those in its client's folders for backups.
func (s System) backupsOf(config ports.ClientPlace) (found []string) {
	name := strings.ToLower(filepath.Base(config.Path))
	patterns := strings.Fields(strings.NewReplacer("NAME", name, "STEM", strings.TrimSuffix(name, path.Ext(name))).Replace(copyNames))
	folders := []string{filepath.Dir(config.Path)}
	if client, err := FindClient(config.Client); err == nil && config.Project == "" {
		folders = append(folders, s.foldersAt(client.backupFolders)...)
	}
	for _, folder := range folders {
		for _, entry := range entriesOf(folder) {
			if slices.ContainsFunc(patterns, func(pattern string) bool {
				matched, _ := path.Match(pattern, strings.ToLower(entry)) // A config's name that is no valid pattern matches nothing.
				return matched
			}) {
				found = append(found, filepath.Join(folder, entry))
			}
		}
	}
	return found
}

// foldersAt returns the folders that exist at places, which may hold "*".
func (s System) foldersAt(places []string) (found []string) {
	for _, place := range places {
		found = append(found, glob(s.locate(place))...)
	}
	return found
}

// history returns the editors' copies of the files that are named like one of the configs, by that name.
// An editor has a folder for each file, whose entries.json says which file that is.
func (s System) history(configs []ports.ClientPlace) map[string][]string {
	const index = "entries.json"
	found := map[string][]string{}
	for _, history := range s.foldersAt(historyFolders) {
		for _, id := range entriesOf(history) {
			entries, _ := rawjson.Parse(readCopy(filepath.Join(history, id, index)))
			resource, _ := entries.Get("resource").Text()
			name, _ := url.PathUnescape(path.Base(resource))
			if !slices.ContainsFunc(configs, func(config ports.ClientPlace) bool { return filepath.Base(config.Path) == name }) {
				continue
			}
			for _, entry := range entriesOf(filepath.Join(history, id)) {
				found[name] = append(found[name], filepath.Join(history, id, entry))
			}
		}
	}
	return found
}
