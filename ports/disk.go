package ports

import "io/fs"

// Disk looks at files, through symbolic links, without opening them.
type Disk interface {
	// Stat's error wraps fs.ErrNotExist for a missing file.
	Stat(path string) (FileState, error)
	// Same reports whether two paths lead to one file.
	Same(a, b string) bool
}

// FileState says who can get at a file. Where the system has neither modes nor
// numbered users, every file is private to user 0.
type FileState struct {
	Mode  fs.FileMode
	Owner int
}
