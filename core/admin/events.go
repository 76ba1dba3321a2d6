package admin

// EventParts are the use cases behind these methods.
type EventParts struct{}
