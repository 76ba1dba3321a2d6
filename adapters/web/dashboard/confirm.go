package dashboard

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/store/secret"
)

// repeatedForm lets a page send the form that led to it once more.
type repeatedForm struct {
	Action  string
	Carried url.Values
}

// secretFields are the fields of the forms that may hold a secret, besides the inputs.
var secretFields = []string{"args", "env", "new_value", "url", "headers", "bearer", "client_secret", "api_key", "resource", "audience"}

// repeatForm carries all that was sent but the named fields. A secret is carried only sealed.
func repeatForm(c echo.Context, without ...string) repeatedForm {
	form := repeatedForm{Action: c.Request().URL.RequestURI(), Carried: url.Values{}}
	for name, values := range c.Request().PostForm {
		switch {
		case slices.Contains(without, name):
		case strings.HasPrefix(name, "env.") || slices.Contains(secretFields, name):
			if value := formText(c, name); value != "" {
				form.Carried.Set("sealed."+name, web.Seal(c, secret.New(value)))
			}
		case !form.Carried.Has(name): // What was typed anew replaces what was sealed before.
			form.Carried[name] = values
		}
	}
	return form
}

// confirmation asks whether to apply a plan that replaces or deletes something.
type confirmation struct {
	Title, Button, Back string
	// Next takes the place of Back after a change that closes that page to the person.
	Next string
	Plan plan.Plan
	repeatedForm
}

// confirmCall calls a method once the person has seen what its preview says would go, and then redirects.
func confirmCall[P, R any](c echo.Context, question confirmation, method *admin.Method[P, R], params P, done string) (err error) {
	question.Plan, err = web.Call(c, method.Preview(), params)
	if err := cmp.Or(web.CheckResent(c), err); errors.Is(err, plan.ErrStale) {
		return web.Refused(c, err)
	} else if err != nil {
		return err
	}
	return confirm(c, question, func(string) error {
		_, err := web.Call(c, method, params)
		return redirect(c, err, withDone(cmp.Or(question.Next, question.Back), done))
	})
}

// withDone adds the word for a finished change to an address, which may have a query.
func withDone(back, done string) string {
	if strings.Contains(back, "?") {
		return back + "&done=" + done
	}
	return address(back, "done", done)
}

// confirmFurther is [confirmCall] for a form whose page has shown the setting that it replaces. It asks
// only if the new value would delete something more.
func confirmFurther[P, R any](c echo.Context, question confirmation, method *admin.Method[P, R], params P, done string) error {
	if planned, err := web.Call(c, method.Preview(), params); err == nil && len(planned.Deletes) > 0 {
		return confirmCall(c, question, method, params, done)
	}
	_, err := web.Call(c, method, params)
	return redirect(c, err, withDone(question.Back, done))
}

// confirm calls apply with the digest of a plan that the person has seen, or of
// one that loses nothing. For any other plan it shows the question instead.
func confirm(c echo.Context, question confirmation, apply func(digest string) error) error {
	if !question.Plan.Destructive() || question.Plan.Digest == c.FormValue("digest") {
		return apply(question.Plan.Digest)
	}
	if err := web.CheckResent(c); err != nil {
		return err
	}
	if checked(c, "digest") && !question.Plan.Extends(c.FormValue("digest")) {
		c.Set(failureKey, &failure{err: web.Refused(c, plan.ErrStale)})
	}
	question.repeatedForm = repeatForm(c, "digest")
	return render(c, "confirm", question)
}
