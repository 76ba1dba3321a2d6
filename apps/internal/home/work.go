package home

import (
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
)

func (h *Home) workParts() admin.WorkParts { return admin.WorkParts{} }

func (h *Home) mountWork(*web.Server) error { return nil }
