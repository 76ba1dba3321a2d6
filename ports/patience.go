package ports

// SigningIn is a [Connection] whose requests may wait for a person to sign in.
// That time does not count against the server.
type SigningIn interface {
	SignIns() (ended int, underWay bool)
}

// Answering is a [Connection] whose transport may oblige the server to answer
// even a request that it does not know. Silence then only means that it is slow.
type Answering interface {
	AnswersAll() bool
}
