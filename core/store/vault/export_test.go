package vault

var (
	Policies = policies
	Skills   = skills
	Journal  = journal
)
