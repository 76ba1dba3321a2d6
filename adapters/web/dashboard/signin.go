package dashboard

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/secret"
)

func mountSignIn(s *web.Server) {
	signInPage, setupPage := show("signin", web.SignInOptionsOf), show("setup", checkSetup)
	s.Public(http.MethodGet, web.SignInPath, func(c echo.Context) error {
		if admin.SignedIn.Includes(web.Caller(c)) {
			return redirectToNext(c, nil)
		}
		return signInPage(c)
	})
	s.Public(http.MethodPost, web.SignInPath, showFormOnError(signIn, signInPage))
	s.Public(http.MethodGet, web.SetupPath, setupPage)
	s.Public(http.MethodPost, web.SetupPath, showFormOnError(setUp, setupPage))

	own, account := section{s, admin.SignedIn}, showResult("account", admin.Whoami, admin.None{})
	own.get("/account", account)
	own.post("/account/password", changePassword, account)
	own.post("/signout", func(c echo.Context) error { return redirect(c, web.SignOut(c), web.SignInPath, "done", "signed-out") }, account)
}

func redirectToNext(c echo.Context, err error) error {
	return redirect(c, err, web.LocalPath(c.FormValue("next")))
}

func signIn(c echo.Context) error {
	return redirectToNext(c, web.SignIn(c, formText(c, "name"), password(c, "password")))
}

func checkSetup(c echo.Context) (admin.None, error) {
	return admin.None{}, web.CheckSetup(c, secret.New(c.QueryParam("code")))
}

// setUp finds the code in the address, to which the form posts, so the page need not hold it.
func setUp(c echo.Context) error {
	return redirect(c, web.SetUp(c, secret.New(c.QueryParam("code")), formText(c, "name"), password(c, "password")), "/")
}

func changePassword(c echo.Context) error {
	_, err := web.Call(c, admin.ChangePassword, admin.PasswordChange{Current: password(c, "current"), Password: password(c, "password")})
	return redirect(c, err, "/account", "done", "password")
}

type errorPage struct {
	Status   int
	Message  string
	Remedies []problem.Remedy
	// Next is where to go after signing in again.
	Next string
}

func showError(c echo.Context, status int, message string, remedies []problem.Remedy) error {
	c.Set(failureKey, nil)
	return renderAs(c, status, "error", errorPage{status, message, remedies, web.NextPage(c)})
}

func showCallback(c echo.Context, connection admin.Connection, failure error) error {
	if failure != nil {
		return renderAs(c, http.StatusBadRequest, "callback-failed", failure.Error())
	}
	return render(c, "callback", connection)
}
