package home

import "github.com/toolgate/toolgate/adapters/web"

func (h *Home) mountEndpoint(*web.Server) error { return nil }
