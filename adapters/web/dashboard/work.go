package dashboard

func mountWork(section) {}
