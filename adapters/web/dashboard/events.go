package dashboard

func mountEvents(section) {}
