package stdio

import (
	"fmt"
	"path"
	"strings"
)

// isBatchFile reports whether Windows would hand program to cmd.exe. It drops
// dots and spaces from the end of a name first.
func isBatchFile(program string) bool {
	extension := path.Ext(strings.TrimRight(program, ". "))
	return strings.EqualFold(extension, ".cmd") || strings.EqualFold(extension, ".bat")
}

// batchCommandLine makes the command line on which cmd.exe runs a script such as
// npx.cmd and takes nothing in the arguments for a command or a variable.
func batchCommandLine(script string, args []string) (string, error) {
	words := []string{quoteForBatch(script)}
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", fmt.Errorf("argument %d holds a line break, which a .cmd or .bat file cannot be given: pass it with --env", i+1)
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

// quoteForBatch writes a word for two readers: cmd.exe, and then the program
// that the script passes it to.
func quoteForBatch(word string) string {
	var out strings.Builder
	out.WriteByte('"')
	backslashes := 0
	for _, c := range []byte(word) {
		switch c {
		case '"': // doubled, since cmd.exe knows no backslash escape
			out.WriteString(strings.Repeat(`\`, backslashes) + `""`)
		case '%': // an empty expansion right behind it keeps it from opening a variable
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
