package home

import "github.com/toolgate/toolgate/core/admin"

func (h *Home) eventParts() admin.EventParts { return admin.EventParts{} }
