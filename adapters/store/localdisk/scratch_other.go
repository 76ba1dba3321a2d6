//go:build !linux

package localdisk

func writeScratch(dir string) error { return writeNamedScratch(dir) }
