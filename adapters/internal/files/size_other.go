//go:build !linux

package files

import "io/fs"

func confirmedSize(string, fs.FileInfo) (int64, bool) { return 0, false }
