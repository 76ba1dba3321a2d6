package runtimes

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	// startTimeoutSeconds is a little more than the gate gives a server for its handshake.
	startTimeoutSeconds = 150
	// maxArgument is the longest prompt that every system takes on a command line.
	maxArgument = 24 << 10
)

// setup is a program's start in the making.
type setup struct {
	ports.Job
	host     Host
	binary   string
	readOnly bool

	args, env []string
	dir       string
	stdin     string   // a file
	shown     []string // the user's files that it may read
	logins    []login
	secrets   []secret.Text
}

func (s *setup) add(args ...string) { s.args = append(s.args, args...) }

func (s *setup) addModel() {
	if model := s.Agent.Run.Model; model != "" {
		s.add("--model", model)
	}
}

func (s *setup) setenv(name, value string) {
	s.env = slices.DeleteFunc(s.env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	s.env = append(s.env, name+"="+value)
}

func (s *setup) state(elem ...string) string {
	return filepath.Join(s.Paths.State, filepath.Join(elem...))
}

// text is the prompt, kept from passing for a flag or for a command of the program's.
func (s *setup) text() string {
	if strings.IndexAny(strings.TrimSpace(s.Prompt), "-/!") == 0 {
		return "Task:\n" + s.Prompt
	}
	return s.Prompt
}

func (s *setup) promptOnStdin() error {
	s.stdin = filepath.Join(s.Paths.Shared, "prompt.txt")
	return write(s.stdin, []byte(s.text()))
}

// promptAsArgument is for programs that are not known to read stdin.
func (s *setup) promptAsArgument(flag string) error {
	if text := s.text(); len(text) <= maxArgument && !strings.ContainsRune(text, 0) {
		s.add(flag, text)
		return nil
	}
	file := filepath.Join(s.Paths.Shared, "prompt.txt")
	s.add(flag, "Your task is in the file "+file+". Read all of it, and carry it out.")
	return write(file, []byte(s.Prompt))
}

// entry starts one of the run's servers, if the socket's variable reaches it.
func (s *setup) entry(server string) rawjson.Object {
	return rawjson.Object{}.
		With("command", rawjson.String(s.binary)).
		With("args", rawjson.Encode(s.host.CommandLine.RunArgs(server)))
}

// runEntry is an entry for a file that lasts only as long as the run.
func (s *setup) runEntry(server string) rawjson.Object {
	return s.entry(server).With("env", rawjson.Encode(map[string]string{s.host.SocketVariable: s.Paths.Socket}))
}

// checkLiteral is for programs that expand variables in an entry.
func (s *setup) checkLiteral() error {
	if strings.Contains(s.binary+s.Paths.Socket, "$") {
		return errors.New(`the runtime would expand the "$" in the path of Toolgate or of its home: move that to a path without one`)
	}
	return nil
}

// named returns a name for each of the servers, in the program's spelling, that is not taken.
func (s *setup) named(spell func(string) string, taken ...string) (names []string) {
	among := func(names []string, name string) bool {
		return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(strings.TrimSpace(other), name) })
	}
	for _, server := range s.Servers {
		name := spell(server)
		for n := 2; among(taken, name) || among(names, name) || name != server && among(s.Servers, name); n++ {
			name = spell(server) + "-" + strconv.Itoa(n)
		}
		names = append(names, name)
	}
	return names
}

// link shows the program some of the user's own files, which the normal lane may read.
func (s *setup) link(from, to string, names ...string) {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(from, name)); err == nil && !s.readOnly {
			_ = os.Symlink(filepath.Join(from, name), filepath.Join(to, name)) // it runs without them too
			s.shown = append(s.shown, filepath.Join(from, name))
		}
	}
}

func write(file string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(file), files.DirMode), os.WriteFile(file, content, files.FileMode))
}

func only(o rawjson.Object, names ...string) (kept rawjson.Object) {
	for _, name := range names {
		kept = kept.With(name, o.Get(name))
	}
	return kept
}

// set puts a value at a dotted path, keeping what lies beside it.
func set(o rawjson.Object, path string, value rawjson.Value) rawjson.Object {
	name, rest, nested := strings.Cut(path, ".")
	if nested {
		value = set(o.Get(name).Object(), rest, value).Value()
	}
	return o.With(name, value)
}

func namesIn(v rawjson.Value) (names []string) {
	for _, m := range v.Object() {
		names = append(names, m.Name())
	}
	return names
}
