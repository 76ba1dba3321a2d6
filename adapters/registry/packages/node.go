package packages

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// node is the real program behind a node on PATH, which may be a version manager's shim.
type node struct {
	Path string `json:"path"`
	// ABI is what a native module is built for.
	ABI   string `json:"abi"`
	Stamp string `json:"stamp"`
}

// node returns the Node that comes with the launcher. It asks each Node about itself only once.
func (n npm) node(ctx context.Context) (found node, err error) {
	var program string
	if launcher, err := n.find(n.launch.Launcher); err == nil {
		program = n.findSibling(launcher, "node")
	}
	if program == "" {
		if program, err = n.find("node"); err != nil {
			return found, err
		}
	}
	target, _ := filepath.EvalSymlinks(program)
	file := filepath.Join(n.Dir, ".settings", "node-"+digest(program, target, stamp(target)))
	if readJSON(file, &found) == nil && found.Stamp == stamp(found.Path) {
		return found, nil
	}
	err = n.inWorkFolder(func(dir string) error {
		text, err := n.run(ctx, n.Spawn, dir, n.Inherited, program, "-p",
			`JSON.stringify({path: process.execPath, abi: [process.platform, process.arch, process.versions.modules].join('-')})`)
		if err != nil {
			return err
		}
		return json.Unmarshal(text, &found)
	})
	if err != nil {
		return found, fmt.Errorf("ask %s for its version: %w", program, err)
	}
	found.Stamp = stamp(found.Path)
	return found, writeJSON(file, found)
}

func nodePrefix(node string) string {
	if onWindows {
		return filepath.Dir(node)
	}
	return filepath.Dir(filepath.Dir(node))
}

// startFile starts a script on Node, with the options of its #! line, and any other program as it is.
func (n npm) startFile(ctx context.Context, file, bin string, code ...string) (ports.Installation, error) {
	node, err := n.node(ctx)
	if err != nil {
		return ports.Installation{}, err
	}
	opened, err := os.Open(file)
	if err != nil {
		return ports.Installation{}, err
	}
	defer opened.Close()
	line, _ := bufio.NewReader(io.LimitReader(opened, 256)).ReadString('\n')
	line, script := strings.CutPrefix(strings.TrimPrefix(line, "\uFEFF"), "#!")
	words := strings.Fields(line)
	target, _ := filepath.EvalSymlinks(file)
	program, args := file, []string(nil)
	if at := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "node" }); script && at >= 0 {
		program, args = node.Path, slices.Concat(words[at+1:], []string{file})
	} else if !script && slices.Contains([]string{".js", ".mjs", ".cjs"}, filepath.Ext(target)) {
		program, args = node.Path, []string{file}
	}
	command := n.command(program, args, bin, filepath.Dir(node.Path))
	for _, o := range n.launch.Options {
		if o.Name == "node-options" {
			command.Env = append(command.Env, server.Variable{Name: "NODE_OPTIONS", Value: secret.New(o.Value)})
		}
	}
	return ports.Installation{Command: command, Code: append(code, node.Path), Release: func() {}}, nil
}
