package policy

// role is a set of parts that a word can play in a tool's name.
type role uint16

const (
	reads   role = 1 << iota // a verb that only looks
	changes                  // a verb whose effect depends on its object
	makes                    // likewise, and it brings the object about
	acts                     // a verb that always has its effect
	mayAct                   // has its effect if it is the name's verb; may be a noun

	subject     // a noun with its effect wherever it stands
	whenChanged // a noun with its effect as the object of any verb that does not read
	whenMade    // a noun with its effect as the object of a verb that makes it

	preposition
	httpMethod
	protocol // turns "post" into a mere HTTP method
	pointer  // turns "drop" into a gesture
	feed     // makes a subscription free
	unsent   // keeps a message at home
	report   // turns "order" into something to look at
)

type word struct {
	roles  role
	effect Effect
	unless role // another word in one of these roles cancels the effect
}

func (w word) is(r role) bool { return w.roles&r != 0 }

// longestWord is at least as long as any word below.
const longestWord = 16

// meaningOf looks up a word of ASCII letters. A switch needs no set-up at start.
func meaningOf(text string) word {
	var lower [longestWord]byte
	if len(text) > len(lower) {
		return word{}
	}
	for i := range len(text) {
		lower[i] = text[i] | 0x20
	}
	switch string(lower[:len(text)]) {
	case "get", "list", "read", "search", "find", "fetch", "retrieve", "query", "describe", "show", "view",
		"lookup", "count", "inspect", "browse", "preview", "check", "download":
		return word{roles: reads}
	case "update", "edit", "set", "modify", "change", "patch", "put", "write", "manage", "assign", "unassign",
		"enable", "disable", "cancel", "mark", "move", "rename", "attach", "detach", "reset", "rotate", "upsert",
		"approve", "restart", "suspend", "deactivate":
		return word{roles: changes}
	case "create", "add", "make", "new", "place", "submit", "execute", "initiate", "confirm", "capture",
		"complete", "process", "generate":
		return word{roles: makes}

	case "delete", "remove", "destroy", "erase", "purge", "wipe", "truncate", "prune", "uninstall",
		"terminate", "unlink", "discard", "rm", "rmdir", "del":
		return word{roles: acts, effect: Delete}
	case "trash", "clear", "flush":
		return word{roles: mayAct, effect: Delete}
	case "drop":
		return word{roles: mayAct, effect: Delete, unless: pointer}

	case "send", "resend", "sendmail", "notify":
		return word{roles: acts, effect: Send}
	case "reply", "invite", "broadcast":
		return word{roles: mayAct | whenMade, effect: Send, unless: unsent}
	case "forward":
		return word{roles: mayAct, effect: Send, unless: pointer}
	case "message", "messages", "email", "sms", "comment", "invitation":
		return word{roles: whenMade, effect: Send, unless: unsent}
	case "draft":
		return word{roles: mayAct | whenChanged | unsent, effect: Draft}

	case "publish", "unpublish", "deploy", "retweet":
		return word{roles: acts, effect: Publish}
	case "post":
		return word{roles: mayAct | makes | whenMade | httpMethod, effect: Publish, unless: unsent}
	case "tweet":
		return word{roles: mayAct | whenMade, effect: Publish, unless: unsent}
	case "push", "share":
		return word{roles: mayAct, effect: Publish}
	case "release", "gist", "deployment":
		return word{roles: whenMade, effect: Publish, unless: unsent}

	case "buy", "pay", "sell":
		return word{roles: acts, effect: Purchase}
	case "purchase", "refund", "charge":
		return word{roles: mayAct | subject, effect: Purchase}
	case "order", "book", "trade":
		return word{roles: mayAct | whenMade, effect: Purchase, unless: unsent | report}
	case "transfer", "withdraw":
		return word{roles: changes | whenMade, effect: Purchase}
	case "payment", "payments", "payout", "payouts", "refunds", "funds", "money", "checkout":
		return word{roles: subject, effect: Purchase}
	case "orders", "booking":
		return word{roles: whenMade, effect: Purchase, unless: unsent}
	case "subscription":
		return word{roles: whenMade, effect: Purchase, unless: feed}

	case "revoke", "ban", "unban", "impersonate", "chmod", "chown", "sudo":
		return word{roles: acts, effect: Admin}
	case "grant":
		return word{roles: mayAct | whenChanged, effect: Admin}
	case "admin", "permission", "permissions", "role", "roles", "acl", "iam", "collaborator", "collaborators",
		"password", "ownership":
		return word{roles: subject, effect: Admin}
	case "user", "users", "member", "members", "membership", "secret", "credentials", "protection":
		return word{roles: whenChanged, effect: Admin}

	case "to", "from", "for", "in", "on", "by", "with", "as", "of":
		return word{roles: preposition}
	case "api", "http":
		return word{roles: protocol}
	case "browser", "drag", "mouse", "navigate", "go", "port":
		return word{roles: pointer}
	case "notification", "event", "events", "webhook", "topic", "pubsub":
		return word{roles: feed}
	case "status", "history", "details", "info":
		return word{roles: report}
	case "pending":
		return word{roles: unsent}
	}
	return word{}
}
