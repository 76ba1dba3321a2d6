package tomlconfig

import "github.com/toolgate/toolgate/core/config"

const inStore section = "under [store]"

var storeKeys = []string{"none"}

func readStore(node, *config.Store) {}
