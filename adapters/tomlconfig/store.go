package tomlconfig

import (
	"github.com/toolgate/toolgate/core/config"
	"github.com/toolgate/toolgate/core/secret"
)

const inStore section = "under [store]"

var storeKeys = []string{"url"}

func readStore(n node, store *config.Store) { store.URL = secret.New(n.get("url").text()) }
