package admin

// WorkParts are the use cases behind these methods.
type WorkParts struct{}
