package dashboard

import (
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/store/secret"
)

type requestReview struct {
	install.Review
	// Action and Carried repeat the form that led here.
	Action  string
	Carried url.Values
}

// requestServer shows what approvers will see, and files the request once the
// requester has seen that. Taking a mark off would show more, so it needs another look.
func requestServer(c echo.Context, wish admin.RequestParams) error {
	wish.Secret = several(c, "secret")
	unmarked := slices.ContainsFunc(several(c, "was_secret"), func(name string) bool { return !slices.Contains(wish.Secret, name) })
	if checked(c, "send") && !unmarked {
		_, err := web.Call(c, admin.InstallRequest, wish)
		if err == nil {
			return then(c, nil, "/marketplace/requests", "done", "requested")
		}
		c.Set(failureKey, &failure{err: err})
	}
	review, err := web.Call(c, admin.RequestPreview, wish)
	if err != nil {
		return err
	}
	page := requestReview{Review: review, Action: c.Request().URL.RequestURI(), Carried: url.Values{}}
	sent := c.Request().PostForm
	for name, values := range sent {
		switch {
		case slices.Contains([]string{"secret", "was_secret", "send"}, name):
		case strings.HasPrefix(name, "env."):
			if value := typed(c, name); value != "" {
				page.Carried.Set("sealed."+name, web.Seal(c, secret.New(value)))
			}
		case !page.Carried.Has(name): // what was typed anew replaces what was sealed before
			page.Carried[name] = values
		}
	}
	return render(c, "request-review", page)
}
