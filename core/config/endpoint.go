package config

// Endpoint is the table [endpoint].
type Endpoint struct{}

func defaultEndpoint() Endpoint { return Endpoint{} }
