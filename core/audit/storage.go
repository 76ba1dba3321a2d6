package audit

// The events of backups, keys, and the agents' texts.
const (
	BackupMade     Event = "backup_made"
	BackupRestored Event = "backup_restored"
	KeyRotated     Event = "key_rotated"
	PolicyReplaced Event = "agent_policy_replaced"
	SkillSaved     Event = "agent_skill_saved"
	SkillRemoved   Event = "agent_skill_removed"
)
