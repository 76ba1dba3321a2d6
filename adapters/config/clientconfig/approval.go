package clientconfig

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// approvals is what the user has told a client about the servers of one project's file.
type approvals struct {
	all             bool
	named, rejected []string
}

func (a approvals) has(name string) bool {
	return (a.all || slices.Contains(a.named, name)) && !slices.Contains(a.rejected, name)
}

// approvalReader returns the approvals for the file of the project in dir. Own is the user's own config.
type approvalReader func(s System, own ownConfig, dir string) (approvals, error)

// ownConfig is what a user's own config says about projects.
type ownConfig struct {
	path string
	// projects has the config's member of that name, by folder.
	projects map[string]rawjson.Value
}

// ownConfigCache keeps the last config that was parsed. Each project's file needs it, and ~/.claude.json may have megabytes.
type ownConfigCache struct {
	mu      sync.Mutex
	content []byte
	config  ownConfig
}

// ownConfig reads the user's own config of the file's client.
func (f *File) ownConfig() (ownConfig, error) {
	config := ownConfig{f.path, map[string]rawjson.Value{}}
	if f.project != "" {
		config.path = f.system.abs(f.client.Path(f.system))
	}
	content, err := read(config.path, manifest.MaxSize)
	if err != nil || content == nil {
		return config, withPath(config.path, err)
	}
	cache := &f.editor.ownConfigs
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.config.path == config.path && bytes.Equal(cache.content, content) {
		return cache.config, nil
	}
	var document rawjson.Value
	text, err := files.DecodeText(f.client.withoutState(content))
	if err == nil {
		document, err = f.client.format.toJSON(text)
	}
	if err != nil {
		return config, withPath(config.path, err)
	}
	for _, m := range document.Get("projects").Object() {
		config.projects[filepath.FromSlash(m.Name())] = m.Value
	}
	cache.content, cache.config = content, config
	return config, nil
}

// claudeApprovals follows Claude Code, which approves by name. The user's own settings count in any
// project. Approvals in a project's settings, which the repository may have brought along, count only
// once the user has trusted that very repository. A rejection counts wherever it stands.
func claudeApprovals(s System, own ownConfig, dir string) (a approvals, err error) {
	repository := repositoryOf(dir)
	record := own.projects[repository]
	trusted := record.Get("hasTrustDialogAccepted").IsTrue()
	add := func(settings rawjson.Value, counts bool) {
		if all := settings.Get("enableAllProjectMcpServers"); !all.IsNull() && (counts || !all.IsTrue()) {
			a.all = all.IsTrue()
		}
		if a.rejected = append(a.rejected, stringsOf(settings.Get("disabledMcpjsonServers"))...); counts {
			a.named = append(a.named, stringsOf(settings.Get("enabledMcpjsonServers"))...)
		}
	}
	for i, path := range slices.Compact([]string{
		filepath.Join(cmp.Or(s.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(s.Home, ".claude")), "settings.json"),
		filepath.Join(dir, ".claude", "settings.json"),
		filepath.Join(repository, ".claude", "settings.local.json"), filepath.Join(dir, ".claude", "settings.local.json"),
	}) {
		settings, err := readSettings(path)
		if err != nil {
			return approvals{}, err
		}
		if add(settings, i == 0 || trusted); i == 1 {
			add(record, trusted) // Claude Code moves these older approvals into the local settings at its next start.
		}
	}
	return a, nil
}

// codexApprovals follows Codex, which reads a project's config if the user trusts the folder, or else its repository.
func codexApprovals(_ System, own ownConfig, dir string) (approvals, error) {
	for _, folder := range []string{realPath(dir), dir, repositoryOf(dir)} {
		if level := own.projects[folder].Get("trust_level"); level != nil {
			return approvals{all: level.Is("trusted")}, nil
		}
	}
	return approvals{}, nil
}

// geminiApprovals follows Gemini CLI, in which the rule with the longest path says whether a folder is trusted.
func geminiApprovals(s System, own ownConfig, dir string) (a approvals, err error) {
	rules, err := readSettings(cmp.Or(s.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), filepath.Join(filepath.Dir(own.path), "trustedFolders.json")))
	longest := 0
	for _, rule := range rules.Object() {
		folder, parent := rule.Name(), rule.Value.Is("TRUST_PARENT")
		if parent {
			folder = filepath.Dir(folder)
		}
		if len(rule.Name()) > longest && filepath.IsAbs(folder) && isWithin(dir, folder) {
			longest, a.all = len(rule.Name()), parent || rule.Value.Is("TRUST_FOLDER")
		}
	}
	return a, err
}

// readSettings returns a client's JSON file, which is empty if it is missing.
func readSettings(path string) (settings rawjson.Value, err error) {
	text, err := readIfRegular(path)
	if err == nil {
		settings, err = configtext.JSON(orEmptyObject([]byte(text)))
	}
	if err != nil {
		return nil, fmt.Errorf("%s, which says which servers you have approved: %w", path, err)
	}
	return settings, nil
}

func stringsOf(list rawjson.Value) (texts []string) {
	for _, element := range list.Elements() {
		if text, ok := element.Text(); ok {
			texts = append(texts, text)
		}
	}
	return texts
}
