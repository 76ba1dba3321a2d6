package stdio

import (
	"path"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
)

// isBatchFile reports whether Windows would run program with cmd.exe. Like Windows, it ignores
// dots and spaces at the end of the name.
func isBatchFile(program string) bool {
	extension := path.Ext(strings.TrimRight(program, ". "))
	return strings.EqualFold(extension, ".cmd") || strings.EqualFold(extension, ".bat")
}

// batchCommandLine makes the command line with which cmd.exe runs a script such as npx.cmd. It
// is quoted so that cmd.exe treats nothing in the arguments as a command or a variable.
func batchCommandLine(script string, args []string) (string, error) {
	words := []string{quoteForBatch(script)}
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", problem.New(problem.Invalid, "argument %d holds a line break, which a .cmd or .bat file cannot be given", i+1).
				With(problem.Advise("pass it as an environment variable").Set("env", ""))
		}
		if arg == "" || strings.ContainsFunc(arg, needsQuotes) {
			arg = quoteForBatch(arg)
		}
		words = append(words, arg)
	}
	// No AutoRun commands, extensions on, no !variables!, and strip only the outer quotes.
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

func needsQuotes(r rune) bool {
	return !strings.ContainsRune(`abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@+\`, r)
}

// quoteForBatch quotes a word for two parsers in turn: that of cmd.exe, and that of the
// program to which the script passes it.
func quoteForBatch(word string) string {
	var out strings.Builder
	out.WriteByte('"')
	backslashes := 0
	for _, c := range []byte(word) {
		switch c {
		case '"': // doubled, since cmd.exe knows no backslash escape
			out.WriteString(strings.Repeat(`\`, backslashes) + `""`)
		case '%': // an empty expansion right after it keeps it from starting a variable
			out.WriteString("%%cd:~,%")
		default:
			out.WriteByte(c)
		}
		if backslashes++; c != '\\' {
			backslashes = 0
		}
	}
	return out.String() + strings.Repeat(`\`, backslashes) + `"`
}
