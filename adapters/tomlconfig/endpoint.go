package tomlconfig

import "github.com/toolgate/toolgate/core/config"

const inEndpoint section = "under [endpoint]"

var endpointKeys = []string{"none"}

func readEndpoint(node, *config.Endpoint) {}
