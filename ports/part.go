package ports

import "strings"

// Part names, for [Store.Revision], a table's records whose keys begin like this
// one up to its first slash, which is mostly an agent's. A store may take a part
// for its whole table.
func Part(table, key string) string {
	if owner, _, _ := strings.Cut(key, "/"); owner != "" {
		return table + "/" + owner
	}
	return table
}
