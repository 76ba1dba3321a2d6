package server

import (
	"path/filepath"
	"strings"
	"time"
)

// Summary is what may be shown of a server: names, never values.
type Summary struct {
	ID
	// Owner is set for a borrowed server, and SharedWith for one that others borrow.
	Owner      string   `json:"owner,omitzero"`
	SharedWith []string `json:"shared_with,omitempty"`

	Status        Status   `json:"status"`
	Auth          Auth     `json:"auth,omitzero"`
	Host          string   `json:"host,omitzero"`
	HeaderNames   []string `json:"header_names,omitempty"`
	HeaderCommand bool     `json:"header_command,omitzero"`
	ServerStream  bool     `json:"server_stream,omitzero"`
	Program       string   `json:"program,omitzero"`
	EnvNames      []string `json:"env_names,omitempty"`
	// LiveNames are the variables that the client gives at each start.
	LiveNames []string  `json:"live_names,omitempty"`
	Created   time.Time `json:"created"`
	Updated   time.Time `json:"updated"`
	// Runs is the program with its package, module or script. Only a listing sets it.
	Runs string `json:"runs,omitzero"`

	HasRefreshToken bool `json:"has_refresh_token"`
	// Ends is set for a sign-in that cannot be renewed, if its provider said when.
	Ends time.Time `json:"ends,omitzero"`
	// RenewalFailing is set while the provider keeps rejecting a grant without calling it dead.
	RenewalFailing bool `json:"renewal_failing,omitzero"`
	// Failure is set for a server that did not work when it was last used.
	Failure *Failure `json:"failure,omitzero"`
}

// State is the status for a person: "failing" if the server has a failure.
func (s Summary) State() string {
	if s.Failure != nil {
		return "failing"
	}
	return string(s.Status)
}

// Summary returns the record without anything that may be secret.
func (r Record) Summary() Summary {
	s := Summary{ID: r.ID, Owner: r.Owner, Status: r.Status, Created: r.Created, Updated: r.Updated}
	if remote := r.Remote; remote != nil {
		s.Auth, s.Host, s.ServerStream = remote.Auth, remote.Host(), remote.ServerStream
		s.HeaderCommand = !remote.HeaderCommand.IsZero()
		if grant := remote.OAuth.Grant; grant != nil {
			s.HasRefreshToken, s.RenewalFailing = !grant.Refresh.IsZero(), grant.Outage.LooksPermanent()
			if !grant.Renewable() {
				s.Ends = grant.Expires
			}
		}
		for _, header := range remote.AllHeaders() {
			s.HeaderNames = append(s.HeaderNames, header.Name)
		}
	}
	for _, variable := range r.LiveVariables() {
		s.LiveNames = append(s.LiveNames, variable.Name)
	}
	if command := r.Command; command != nil {
		s.Program = filepath.Base(command.Program)
		for _, variable := range command.Env {
			s.EnvNames = append(s.EnvNames, variable.Name)
		}
	}
	return s
}

// Summaries is [Record.Summary] of each, with the borrowers that are among them.
func Summaries(records []Record) []Summary {
	borrowers := map[ID][]string{}
	for _, r := range records {
		if r.Owner != "" {
			borrowers[r.OwnerID()] = append(borrowers[r.OwnerID()], r.Agent)
		}
	}
	summaries := make([]Summary, len(records))
	for i, r := range records {
		summaries[i] = r.Summary()
		summaries[i].SharedWith = borrowers[r.ID]
	}
	return summaries
}

// Sharing says who else has the server, for a person.
func (s Summary) Sharing() string {
	switch {
	case s.Owner != "":
		return "from " + s.Owner
	case len(s.SharedWith) > 0:
		return "with " + strings.Join(s.SharedWith, ", ")
	}
	return ""
}

// SignIn names the way to sign in and how long it lasts, for a person.
func (s Summary) SignIn() string {
	var lasts string
	switch {
	case s.Status != Connected:
	case s.RenewalFailing:
		lasts = " (renewals are failing)"
	case s.HasRefreshToken:
		lasts = " (renews itself)"
	case !s.Ends.IsZero():
		lasts = " (ends " + s.Ends.Local().Format("2006-01-02 15:04 MST") + ")"
	case s.Auth == AuthOAuth:
		lasts = " (no refresh token)"
	}
	return string(s.Auth) + lasts
}
