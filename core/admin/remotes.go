package admin

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
)

// Remote is a remote server's state, with names and never values.
type Remote struct {
	Agent string `json:"agent_id"`
	Name  string `json:"name"`
	// Owner is set if it is borrowed from that agent.
	Owner        string        `json:"owner,omitzero"`
	Status       server.Status `json:"status"`
	Auth         server.Auth   `json:"auth"`
	Host         string        `json:"host"`
	HeaderNames  []string      `json:"header_names"`
	ServerStream bool          `json:"server_stream"`
	// OwnClient is set if an administrator gave an OAuth client.
	OwnClient bool `json:"own_client"`
	// Inputs are what its entry declares, and connecting still needs.
	Inputs []registry.DisplayInput `json:"inputs,omitempty"`
	// Ends is set for a sign-in that cannot be renewed.
	Ends    time.Time `json:"ends,omitzero"`
	Updated time.Time `json:"updated"`
}

// Remotes lists remote servers, by agent and name.
type Remotes struct {
	Servers []Remote `json:"servers"`
}

func (c call) remoteStatus(ctx context.Context, p AnyAgent) (list Remotes, err error) {
	records, err := c.Installer.Servers(ctx, p.Agent)
	for _, record := range records {
		if record.Remote == nil {
			continue
		}
		s, signIn := record.Summary(), record.Remote.OAuth
		remote := Remote{
			Agent: s.Agent, Name: s.Name, Owner: s.Owner, Status: s.Status, Auth: s.Auth, Host: s.Host, Updated: s.Updated,
			HeaderNames: s.HeaderNames, ServerStream: s.ServerStream, OwnClient: signIn.Settings.Client.ID != "",
		}
		if signIn.Grant != nil && !signIn.Grant.Renewable() {
			remote.Ends = signIn.Grant.Expires
		}
		if record.Status == server.Disconnected {
			if remote.Inputs, err = c.missingInputs(ctx, record.ID); err != nil {
				return list, err
			}
		}
		list.Servers = append(list.Servers, remote)
	}
	return list, err
}

func (c call) missingInputs(ctx context.Context, id server.ID) ([]registry.DisplayInput, error) {
	plan, unfinished, err := c.Installer.IncompleteSpec(ctx, id)
	if !unfinished {
		return nil, err
	}
	return registry.Candidate{Inputs: plan.Missing()}.Display(nil).Inputs, nil
}

// Disconnect drops a server's credentials.
type Disconnect struct {
	Agent string `json:"agent_id"`
	Name  string `json:"name"`
	// Forget also removes the server.
	Forget bool `json:"forget"`
	// Revoke also asks the provider to end the grant, which other agents may share.
	Revoke bool `json:"revoke"`
}

func (p Disconnect) subject() (server.ID, error) { return serverNamed(p.Agent, "name", p.Name) }

// Disconnected says what was dropped, in words for a person.
type Disconnected struct {
	Dropped    []string          `json:"dropped"`
	Revocation signin.Revocation `json:"revocation,omitzero"`
	// Borrowers have lost the server too.
	Borrowers []string `json:"borrowers,omitempty"`
}

func (c call) disconnect(ctx context.Context, p Disconnect) (Disconnected, error) {
	named := OfServer{p.Agent, p.Name}
	if p.Forget { // all of it or nothing
		switch borrowers, err := c.Installer.Borrowers(ctx, named.id()); {
		case err != nil:
			return Disconnected{}, err
		case len(borrowers) > 0:
			return Disconnected{}, server.StillShared(named.id(), borrowers)
		}
	}
	done, err := c.SignIn.Disconnect(ctx, named.id(), p.Revoke, "")
	if p.Forget && (err == nil || done.Revocation == signin.Failed) {
		_, failure := c.removeServer(ctx, named)
		err = errors.Join(err, failure)
	}
	return Disconnected(done), err
}
