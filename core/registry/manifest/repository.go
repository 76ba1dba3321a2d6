package manifest

import (
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// repositoryFiles are tried in order, starting with the one most likely to describe the
// repository's own server. A .mcp.json often lists the tools of its developers instead.
var repositoryFiles = [...]string{"server.json", "README.md", "readme.md", "gemini-extension.json", "mcp.json", ".mcp.json"}

// Location is an address to try. File names it within a repository.
type Location struct {
	URL  secret.Text
	File string
}

// Locations returns the raw files that a page of GitHub or GitLab stands for,
// in the order to try them. Any other address stands for itself.
func Locations(url secret.Text) ([]Location, error) {
	text := strings.TrimSpace(url.Reveal())
	if rest, found := strings.CutPrefix(text, "git@"); found {
		text = strings.Replace(rest, ":", "/", 1)
	}
	if text = strings.TrimPrefix(text, "git+"); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := address.Parse(text)
	if err != nil {
		return nil, err
	}
	segments := strings.FieldsFunc(u.EscapedPath(), func(c rune) bool { return c == '/' })
	var root string
	var page []string
	switch host, dash := strings.TrimPrefix(strings.ToLower(u.Host), "www."), slices.Index(segments, "-"); {
	case len(segments) < 2:
	case host == "github.com":
		root, page = "https://raw.githubusercontent.com/"+repository(segments[:2]), segments[2:]
	case dash >= 2: // This is a GitLab on any host, since only its pages have this segment.
		root, page = address.Origin(u)+"/"+repository(segments[:dash])+"/-/raw", segments[dash+1:]
	case host == "gitlab.com" && segments[0] != "api":
		root = "https://gitlab.com/" + repository(segments) + "/-/raw"
	}
	if len(page) == 0 {
		page = []string{"tree", "HEAD"}
	}
	switch {
	case root != "" && len(page) > 2 && page[0] == "blob":
		return []Location{{URL: secret.New(root + "/" + path.Join(page[1:]...))}}, nil
	case root == "" || len(page) < 2 || page[0] != "tree":
		return []Location{{URL: secret.New(text)}}, nil
	}
	var locations []Location
	for _, file := range repositoryFiles {
		locations = append(locations, Location{URL: secret.New(root + "/" + path.Join(page[1:]...) + "/" + file), File: file})
	}
	return locations, nil
}

// IsAddress tells an address from the name of a file.
func IsAddress(source string) bool {
	startsIt := func(prefix string) bool { return strings.HasPrefix(strings.TrimSpace(source), prefix) }
	return strings.Contains(source, "://") || slices.ContainsFunc([]string{"git@", "github.com/", "www.github.com/", "gitlab.com/"}, startsIt)
}

func repository(segments []string) string { return strings.TrimSuffix(path.Join(segments...), ".git") }
