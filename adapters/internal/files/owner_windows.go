package files

import "io/fs"

// copyOwner has nothing to do, since a new file inherits its folder's access rules.
func copyOwner(fs.FileInfo, string) error { return nil }
