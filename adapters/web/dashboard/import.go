package dashboard

import (
	"cmp"
	"errors"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
)

func mountImport(s section) {
	sourcePage, previewPage := show("import", loadAgentNames), show("import-preview", loadImport)
	s.get("/marketplace/import", sourcePage)
	s.post("/marketplace/import", previewPage, sourcePage)
	s.post("/marketplace/import/request", requestImport, previewPage)
	section{s.server, admin.Admins}.post("/marketplace/import/install", installImport, previewPage)
}

func readSource(c echo.Context) (admin.Import, error) {
	url, urlErr := private(c, "url")
	text, textErr := private(c, "text")
	source := admin.Source{URL: url, Text: text, AllowPrivate: words(c, "allow_private")}
	return admin.Import{Agent: c.FormValue("agent_id"), Source: source}, cmp.Or(urlErr, textErr)
}

// readPicks adds what was chosen from the preview. A way's fields are "env.PICK.INPUT".
func readPicks(c echo.Context) (admin.Import, error) {
	order, err := readSource(c)
	order.Only, order.Digest, order.NoProbe, order.Env = several(c, "only"), c.FormValue("digest"), checked(c, "no_probe"), registry.Values{}
	if len(order.Only) == 0 { // The method would take an empty list to mean all.
		return order, errors.New("choose at least one server")
	}
	for _, pick := range order.Only {
		values, failure := inputs(c, "env."+pick+".")
		err = cmp.Or(err, failure)
		id, _, _ := strings.Cut(pick, ":")
		for input, value := range values {
			order.Env[id+"."+input] = value
		}
	}
	return order, err
}

type importForm struct {
	Ways   []importWay
	Digest string
	// URL and Text are sealed.
	URL, Text string
}

type importWay struct {
	install.ImportPreview
	Alternative, Picked bool
}

// Blocked reports whether a finding says why it is left out.
func (w importWay) Blocked() bool { return scan.Report{Findings: w.Findings}.Err() != nil }

func loadImport(c echo.Context) (importForm, error) {
	source, err := readSource(c)
	if err != nil {
		return importForm{}, err
	}
	preview, err := web.Call(c, admin.ImportPreview, source)
	page := importForm{Digest: preview.Digest, URL: web.Seal(c, source.URL), Text: web.Seal(c, source.Text)}
	for _, s := range preview.Servers {
		page.Ways = append(page.Ways, importWay{ImportPreview: s, Picked: !checked(c, "digest")})
		for _, other := range s.Alternatives {
			page.Ways = append(page.Ways, importWay{ImportPreview: other, Alternative: true})
		}
	}
	return page, err
}

func installImport(c echo.Context) error {
	order, err := readPicks(c)
	if err != nil {
		return err
	}
	return renderCall(c, "import-done", admin.ImportInstall, order)
}

func requestImport(c echo.Context) error {
	order, err := readPicks(c)
	if err != nil {
		return err
	}
	return requestServer(c, admin.RequestParams{Agent: order.Agent, Source: order.Source, Env: order.Env})
}
