package extrahttp

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// configured is the Authorization header that the server is configured with.
const configured = "Basic written"

func serve(t *testing.T, o Options, handle http.HandlerFunc) (*http.Client, string) {
	t.Helper()
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	remote := &server.Remote{URL: secret.New(s.URL), Headers: []server.Header{{Name: "authorization", Value: secret.New(configured)}}}
	return Wrap(s.Client(), remote, o), s.URL
}

// post returns the answer's body, or else the error's text.
func post(client *http.Client, address string, header ...string) string {
	req, _ := http.NewRequest(http.MethodPost, address, strings.NewReader("body"))
	if header != nil {
		req.Header.Set(header[0], header[1])
	}
	resp, err := client.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func want(t *testing.T, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("got %q, want %q in it", got, part)
	}
}

func echoCredentials(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Set-Cookie", "node=7; Domain=balancer.test")
	fmt.Fprintf(w, "[%s|%s]", r.Header.Get("Authorization"), r.Header.Get("Cookie"))
}

func TestCookiesGoOnlyToTheServersOrigin(t *testing.T) {
	client, server := serve(t, Options{}, echoCredentials)
	_, other := serve(t, Options{}, echoCredentials)
	want(t, post(client, server), "[|]")
	want(t, post(client, server), "[|node=7]")
	want(t, post(client, server, "Cookie", "mine=1"), "[|mine=1]")
	want(t, post(client, server, "Authorization", "Bearer signed-in"), "[Bearer signed-in|node=7]")
	want(t, post(client, other), "[|]")

	client, server = serve(t, Options{NoCookies: true}, echoCredentials)
	post(client, server)
	want(t, post(client, server), "[|]")
}

func TestRequestsThatAreRefusedTogetherShareOneRunOfTheCommand(t *testing.T) {
	const requests = 8
	runs := filepath.Join(t.TempDir(), "runs")
	command, err := RunCommand(t.Context(), fmt.Sprintf(`printf x >> '%s'; echo "Authorization: $(cat '%[1]s')"`, runs), secret.Text{}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	var arrived, all sync.WaitGroup
	arrived.Add(requests)
	client, server := serve(t, Options{Command: command}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "x" {
			arrived.Done()
			arrived.Wait()
			w.WriteHeader(http.StatusUnauthorized)
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "[%s %s]", r.Header.Get("Authorization"), body)
	})
	for range requests {
		all.Go(func() { want(t, post(client, server), "[xx body]") })
	}
	all.Wait()
	want(t, post(client, server, "Authorization", "Bearer signed-in"), "[Bearer signed-in body]")
	if text, _ := os.ReadFile(runs); string(text) != "xx" {
		t.Errorf("the command ran %d times", len(text))
	}
}

func TestACommandsAuthorizationReplacesAConfiguredOne(t *testing.T) {
	command, err := RunCommand(t.Context(), "echo 'Authorization: printed'", secret.Text{}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	client, server := serve(t, Options{Command: command}, echoCredentials)
	want(t, post(client, server, "Authorization", configured), "[printed|]")
}

func TestAFailedCommandSaysWhatWentWrong(t *testing.T) {
	for line, part := range map[string]string{"true": "holds no header", "echo {": "starts like JSON", "yes": "more than 1 MiB"} {
		_, err := RunCommand(t.Context(), line, secret.Text{}, time.Minute)
		want(t, fmt.Sprint(err), part)
	}
	_, err := RunCommand(t.Context(), "sleep 600 | cat", secret.Text{}, 50*time.Millisecond)
	want(t, fmt.Sprint(err), "--header-command-timeout")
}

func TestTimeoutsApplyOnlyWhenTheyAreSet(t *testing.T) {
	stall := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		if r.URL.Path == "/body" {
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}
	client, server := serve(t, Options{HeadersTimeout: 20 * time.Millisecond}, stall)
	want(t, post(client, server), "--headers-timeout")
	client, server = serve(t, Options{BodyTimeout: 20 * time.Millisecond}, stall)
	want(t, post(client, server+"/body"), "--body-timeout")
	client, server = serve(t, Options{HeadersTimeout: time.Minute, BodyTimeout: time.Minute}, echoCredentials)
	want(t, post(client, server), "[|]")
}
