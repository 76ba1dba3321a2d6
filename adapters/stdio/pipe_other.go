//go:build !linux

package stdio

// widenPipe does nothing: only Linux can resize a pipe.
func widenPipe(any) {}
