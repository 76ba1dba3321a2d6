package dashboard

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/accounts"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/plaintext"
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

// A view is what a template gets: the page's own Data, and the visit.
type view[T any] struct {
	*visit
	Data T
}

type visit struct {
	c       echo.Context
	Caller  accounts.Caller
	failure *failure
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

// answer makes a page of one method's result.
func answer[P, R any](name string, method *admin.Method[P, R], params P) echo.HandlerFunc {
	return show(name, func(c echo.Context) (R, error) { return web.Call(c, method, params) })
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
	v := view[T]{&visit{c, web.Caller(c), failureOf(c)}, data}
	if v.failure != nil { // a first pass finds the closest place for its message
		_ = t.ExecuteTemplate(io.Discard, "layout", v)
	}
	var page strings.Builder
	if err := t.ExecuteTemplate(&page, "layout", v); err != nil {
		return err
	}
	return c.HTML(status, plaintext.Lines(page.String()))
}

// Admin reports whether the caller is an administrator.
func (v *visit) Admin() bool { return admin.Admins.Admits(v.Caller) }

// Param returns a parameter of the address or the form.
func (v *visit) Param(name string) string { return v.c.FormValue(name) }

// Navigation lists the sections that the caller may enter.
func (v *visit) Navigation() []link {
	return slices.DeleteFunc(slices.Clone(navigation), func(l link) bool { return !l.Who.Admits(v.Caller) })
}

// Within reports whether the page is at a path or below it.
func (v *visit) Within(path string) bool {
	return v.c.Path() == path || strings.HasPrefix(v.c.Path(), path+"/")
}

// Waiting counts the calls that wait for the caller. The inbox itself reports a fault.
func (v *visit) Waiting() int {
	pending, _ := web.Call(v.c, admin.ApprovalList, admin.CardFilter{State: approval.Pending})
	return len(pending.Cards)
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
