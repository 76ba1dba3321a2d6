package launch

import (
	"slices"
	"strings"
)

// Merged names the entries that start the merged view: a bridge with no server and no URL.
func (w Workspace) Merged() (names []string) {
	servers, _ := w.parse(w.Text) // a file that cannot be read has none
	for _, s := range servers {
		var rest []string
		for i := 0; i < len(s.Gate); i++ {
			switch name, _, joined := strings.Cut(s.Gate[i], "="); {
			case name != "--agent" && name != "--home":
				rest = append(rest, s.Gate[i])
			case !joined:
				i++
			}
		}
		if s.Project == "" && slices.Index(rest, "bridge") == len(rest)-1 && len(rest) > 0 {
			names = append(names, s.Name)
		}
	}
	return names
}
