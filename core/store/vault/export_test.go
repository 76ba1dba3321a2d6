package vault

const (
	Policies = policies
	Skills   = skills
	Journal  = journal
)
