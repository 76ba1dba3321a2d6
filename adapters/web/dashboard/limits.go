package dashboard

import (
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/server"
)

// limitFields are the fields of a form that say what a local server may reach.
type limitFields struct {
	Form   form
	Limits server.Limits
}

// LimitFields returns them for a server that has these limits, or none yet.
func (f form) LimitFields(current ...server.Limits) limitFields {
	return limitFields{f, append(current, server.Limits{})[0]}
}

// Project is the value of the field of that name.
func (l limitFields) Project() string {
	if l.Limits.Project == nil {
		return ""
	}
	return strconv.FormatBool(*l.Limits.Project)
}

func readLimits(c echo.Context) server.Limits {
	limits := server.Limits{
		Folders: lines(c.FormValue("folders")), ReadFolders: lines(c.FormValue("read_folders")), AllowHosts: lines(c.FormValue("allow_hosts")),
		NoNetwork: checked(c, "no_network"), Unconfined: checked(c, "unconfined"),
	}
	if project, err := strconv.ParseBool(c.FormValue("project")); err == nil {
		limits.Project = &project
	}
	return limits
}

func confineServer(c echo.Context) error {
	named := namedServer(c)
	_, err := web.Call(c, admin.ServerConfine, admin.Confine{OfServer: named, Limits: readLimits(c), Add: checked(c, "add"), NoProbe: checked(c, "no_probe")})
	return then(c, err, serverPath(named.Agent, named.Name), "done", "saved")
}
