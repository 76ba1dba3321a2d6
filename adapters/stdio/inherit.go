package stdio

// InheritedEnv returns what any child may have of Toolgate's environment environ.
func InheritedEnv(environ []string) []string { return inherit(environ, onWindows).entries }
