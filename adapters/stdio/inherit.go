package stdio

// Inherit returns what any child may have of Toolgate's environment environ.
func Inherit(environ []string) []string { return inherit(environ, onWindows).entries }
