package agent

// Limits is the table [limits].
type Limits struct{}
