package sandbox

import (
	"io"
	"path"
	"slices"
	"strings"
)

const (
	// maxWords bounds the words of a command and its scripts that are looked for on PATH.
	maxWords = 128
	// maxShellText is how much of a shell script is read.
	maxShellText = 4 << 10
)

// shellText returns the start of a shell script that is not the system's, and else nothing.
func (m machine) shellText(script string) string {
	if mode, exists := m.mode(script); !exists || !mode.IsRegular() || m.inSystem(m.resolve(script)) {
		return ""
	}
	file, err := m.Files.Open(relative(m.resolve(script)))
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxShellText))
	first, _, _ := strings.Cut(string(text), "\n")
	isShell := func(word string) bool { return among(path.Base(word), "sh bash dash zsh ksh") }
	if path.Ext(script) == ".sh" || strings.HasPrefix(first, "#!") && slices.ContainsFunc(strings.Fields(first), isShell) {
		return string(text)
	}
	return ""
}

func shellWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || strings.ContainsRune("\"';|&()`", r) })
}

// programNames picks the words of some texts that could name a program on PATH.
func programNames(texts []string) (names []string) {
	for _, word := range shellWords(strings.Join(texts, " ")) {
		if len(names) < maxWords && !strings.ContainsAny(word, "/=$") && word[0] != '-' && !slices.Contains(names, word) {
			names = append(names, word)
		}
	}
	return names
}

// wrapped returns the programs and scripts that a wrapper script names in full in its exec command.
func (m machine) wrapped(text string) (code []string) {
	for line := range strings.Lines(text) {
		words := shellWords(line)
		if at := slices.Index(words, "exec"); at >= 0 && words[0][0] != '#' {
			code = append(code, slices.DeleteFunc(words[at:], func(word string) bool { return !m.isProgram(word) && (!isScript(word) || !m.exists(word)) })...)
		}
	}
	return code
}
