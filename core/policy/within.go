package policy

import (
	"path"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// within compares as text. It doubts a path that lies in the folder only on a
// file system that ignores letter case.
func within(folder, file string) truth {
	folder, _ = cleanPath(folder)
	file, ok := cleanPath(file)
	if !ok || (folder[0] == '/') != (file[0] == '/') {
		return doubt
	}
	result := yes
	for want := range strings.SplitSeq(strings.TrimSuffix(folder, "/"), "/") {
		var got string
		if got, file, _ = strings.Cut(file, "/"); got == want {
			continue
		}
		if !rawjson.EqualFold(got, want) {
			return no
		}
		result = doubt
	}
	return result
}

// cleanPath resolves "." and ".." in an absolute path, Unix or Windows. It
// reports false for any other, and for one that systems read differently.
func cleanPath(name string) (string, bool) {
	drive := ""
	if len(name) > 2 && name[1] == ':' && 'a' <= name[0]|0x20 && name[0]|0x20 <= 'z' {
		drive, name = strings.ToUpper(name[:2]), strings.ReplaceAll(name[2:], `\`, "/")
	}
	if !path.IsAbs(name) || strings.ContainsAny(name, "\x00\\") {
		return "", false
	}
	return drive + path.Clean(name), true
}
