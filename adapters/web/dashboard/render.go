package dashboard

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

//go:embed templates assets
var files embed.FS

var parsed sync.Map // a page's name -> *template.Template

// templateOf joins a page's file with those that all pages share, whose names start with "shared".
func templateOf(name string) (*template.Template, error) {
	cached, _ := parsed.Load(name)
	if t, ok := cached.(*template.Template); ok {
		return t, nil
	}
	t, err := template.New("").Funcs(functions()).ParseFS(files, "templates/shared-*.html", "templates/"+name+".html")
	if err == nil {
		parsed.Store(name, t)
	}
	return t, err
}

// A pageData is what a template gets: the page's own Data, and the request.
type pageData[T any] struct {
	*request
	Data T
}

// show makes a page of a template and what loads its data.
func show[T any](name string, load func(echo.Context) (T, error)) echo.HandlerFunc {
	return func(c echo.Context) error {
		data, err := load(c)
		if err != nil {
			return err
		}
		return render(c, name, data)
	}
}

// showResult makes a page of one method's result.
func showResult[P, R any](name string, method *admin.Method[P, R], params P) echo.HandlerFunc {
	return func(c echo.Context) error { return renderCall(c, name, method, params) }
}

func renderCall[P, R any](c echo.Context, name string, method *admin.Method[P, R], params P) error {
	result, err := web.Call(c, method, params)
	if err != nil {
		return err
	}
	return render(c, name, result)
}

func render[T any](c echo.Context, name string, data T) error {
	status := http.StatusOK
	if f := failureOf(c); f != nil {
		status = web.Status(f.err)
	}
	return renderAs(c, status, name, data)
}

func renderAs[T any](c echo.Context, status int, name string, data T) error {
	t, err := templateOf(name)
	if err != nil {
		return err
	}
	v := pageData[T]{&request{c, web.Caller(c), failureOf(c)}, data}
	if v.failure != nil { // a first pass finds the closest place for its message
		_ = t.ExecuteTemplate(io.Discard, "layout", v)
	}
	var page strings.Builder
	if err := t.ExecuteTemplate(&page, "layout", v); err != nil {
		return err
	}
	text := page.String()
	if v.failure != nil {
		text = unfoldAlerts(text)
	}
	return c.HTML(status, plaintext.Lines(text))
}

var foldsAndAlerts = regexp.MustCompile(`<details[^>]*>|</details>|<p [^>]*role="alert"`)

// unfoldAlerts opens each details element that holds an error. Only the templates' own tags
// match, since all other text has its "<" escaped.
func unfoldAlerts(page string) string {
	var around, folded []int // Each is the end of a start tag, or -1 for one that is open.
	for _, at := range foldsAndAlerts.FindAllStringIndex(page, -1) {
		switch tag := page[at[0]:at[1]]; {
		case tag == "</details>":
			around = around[:len(around)-1]
		case !strings.HasPrefix(tag, "<details"):
			folded = append(folded, around...)
		case strings.HasSuffix(tag, " open>"):
			around = append(around, -1)
		default:
			around = append(around, at[1]-1)
		}
	}
	slices.Sort(folded)
	for _, at := range slices.Backward(slices.Compact(folded)) {
		if at >= 0 {
			page = page[:at] + " open" + page[at:]
		}
	}
	return page
}

// assetVersion changes with any asset, so that browsers may keep them for good.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	entries, _ := files.ReadDir("assets")
	for _, entry := range entries {
		content, _ := files.ReadFile("assets/" + entry.Name())
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

func serveAsset(c echo.Context) error {
	content, err := files.ReadFile("assets/" + c.Param("name"))
	if err != nil {
		return echo.ErrNotFound
	}
	if c.QueryParam("v") == assetVersion() {
		c.Response().Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	types := map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}
	return c.Blob(http.StatusOK, types[path.Ext(c.Param("name"))], content)
}
