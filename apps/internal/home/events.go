package home

import "github.com/toolgate/toolgate/adapters/web"

func (h *Home) mountEvents(*web.Server) error { return nil }
