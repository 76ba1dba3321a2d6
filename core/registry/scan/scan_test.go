package scan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

var machine = scan.ProtectedFolders{UserHome: "/srv/people/ada", ToolgateHome: "/opt/gate/home"}

// parse reads "NAME=value ... program args", where "␣" is a space within a word.
func parse(line string) (command server.Command) {
	words := strings.Fields(line)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "␣", " ")
	}
	var env []server.Variable
	for ; strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		env = append(env, server.Variable{Name: name, Value: secret.New(value)})
	}
	command = server.NewCommand(words)
	command.Env = env
	return command
}

// commands splits a list at line ends and at " ; ".
func commands(list string) (all []string) {
	for line := range strings.SplitSeq(strings.ReplaceAll(list, " ; ", "\n"), "\n") {
		if line = strings.TrimSpace(line); line != "" {
			all = append(all, line)
		}
	}
	return all
}

var blocked = map[scan.Rule]string{
	scan.Shell: `sh -c x ; /bin/BASH x.sh ; C:\Windows\System32\WindowsPowerShell\v1.0\PowerShell.EXE -enc x ; ksh93 ; bash-5.2 ; pwsh.exe. x
		env A=b sh ; /usr/bin/env -i nohup timeout -k 1 5 nice -n5 zsh ; env -Sx ; busybox ash ; wsl.exe -d Ubuntu -- bash -c x
		wsl npx a;b ; wsl A=b npx a ; wsl --exec sh ; cmd /k npx a ; cmd /v /c npx a ; cmd /c npx a&b ; cmd /c npx␣a␣|␣b ; cmd /c npx %X%
		cmd /c start x ; cmd /c @powershell ; cmd /c powershell,x ; cmd /c cmd/c x ; cmd /c pow^ershell ; flock /tmp/l sh
		npx -c x ; npx -yc x ; npx --call=x ; npm exec a --call x ; pnpm -c dlx a ; npx -y ; npx -p a sh ; npx zx ; uvx --from a bash ; uv run sh
		npx dotenv-cli -- bash -c x ; uvx --from a b -- sh -c x ; wsl eval x ; wsl . x ; cmd /c CALL x ; poetry run bash ; ssh host x ; yarn exec x
		docker run --entrypoint sh a/b ; docker run --entrypoint=/bin/bash a/b -c x ; docker run alpine sh -c x ; docker exec -i c sh ; docker run bash`,
	scan.InlineCode: `node -e x ; node --eval=x ; node -p x ; node -pe x ; nodejs --import x a.js ; node --require=x a.js ; node -r x a.js ; node ; node -
		node /dev/stdin ; node --no-warnings -e x ; node --experimental_loader=x a.js ; node --inspect=0.0.0.0 a.js ; NODE.EXE -e x
		python -c x ; python3.12 -uc x ; python3.13t -cx ; py -3.12 -c x ; python -W ignore -c x ; python -m timeit x ; python -i a.py ; pypy3
		deno eval x ; deno -q eval x ; deno run - ; bun -e x ; bun run --preload x a.ts ; bun exec x ; ruby -e x ; perl -E x ; php -r x ; Rscript -e x
		npx tsx -e x ; npx -y node@22 -e x ; uvx python -c x ; uv run python -c x ; npx --node-options=x a ; cmd /c node -e x
		xargs npx a ; awk x ; find . -exec x ; git -c x ; mise exec -- node -e x ; docker run node:22 -e x ; docker run a/b python -c x`,
	scan.Downloader: `curl x ; wget.exe x ; busybox wget x ; certutil x ; pip3 install a ; python -m pip install a ; npm install a ; uv pip install a ; nc h 1`,
	scan.Privilege: `DOCKER_HOST=h uvx a ; DBUS_SESSION_BUS_ADDRESS=x npx a
		sudo npx a ; doas x ; su ; run0 x ; nsenter x ; wsl -u root npx a ; docker run --privileged a/b ; podman run --privileged=true a/b
		docker run --cap-add SYS_ADMIN a/b ; docker run --cap-add=ALL a/b ; docker run --device /dev/sda a/b ; docker exec --privileged c x
		docker container run --security-opt seccomp=unconfined a/b`,
	scan.LoaderVariable: `LD_PRELOAD=x npx a ; node_options=x npx a ; DYLD_INSERT_LIBRARIES=x a ; Path=x npx a ; PYTHONPATH=x uvx a ; BASH_ENV=x a
		env NODE_OPTIONS=x npx a ; JAVA_TOOL_OPTIONS=x java ; PYTHONWARNINGS=all::a.b uvx a ; docker run -e NODE_OPTIONS=x a/b ; docker run -ieLD_PRELOAD a/b`,
	scan.PackageSource: `npx git+https://h/r ; npx https://h/a.tgz ; npx github:o/r ; npx o/r ; npx file:a ; npx ./a ; npx a.tgz ; npx a@npm:b ; npx a@npm:b@1
		npx a@o/r ; npx a@. ; npx @s/a@git+ssh://h ; npx --registry h a ; npx --registry=h a ; npx --@s:registry=h @s/a ; npx --userconfig x a
		npx -p b a@1.0.0 ; npx -p a -p b a ; npx --package=o/r a ; npm exec a --registry h ; pnpm dlx o/r ; yarn dlx o/r ; bunx o/r ; bun x o/r
		uvx --from git+https://h/r a ; uvx --from b a==1 ; uvx --with b a ; uvx -w b a ; uvx --index-url h a ; uvx -ih a ; uvx --extra-index-url=h a
		uvx a@https://h/a ; uvx a-1-py3-none-any.whl ; uvx --python /tmp/x a ; uv tool run --index h a ; uv run https://h/a.py
		uv run --with git+https://h/r a.py ; uv run --with-editable . a.py ; pipx run --spec ./a a
		deno run -A https://h/a.ts ; deno run data:,x ; npm_config_registry=h npx a ; NPM_CONFIG_@s:registry=h npx a ; UV_INDEX_URL=h uvx a ; PIP_FIND_LINKS=h a
		docker -H h run a/b ; docker -Hh run a/b ; docker --context=c run a/b ; DOCKER_HOST=h docker run a/b ; podman run oci-archive:/a`,
	scan.HostNamespace: `docker run --network host a/b ; docker run --net=HOST a/b ; docker run --pid=host a/b ; docker run --ipc host a/b
		docker run --userns=host a/b ; docker run --uts=host a/b ; docker run --network name=host a/b ; podman run --pid container:c a/b`,
	scan.HostMount: `docker run --volumes-from c a/b ; docker run -itv/:/h a/b ; docker run -iv /:/h a/b ; docker run -v=/:/h a/b ; docker run --volume=/:/h a/b
		docker run --mount type=bind,src=/,dst=/h a/b ; docker run --mount=Source=/home,type=bind,dst=/h a/b ; docker run --use-api-socket a/b
		docker run --mount type=volume,dst=/h,volume-opt=device=/ a/b`,
	scan.Unreadable: `npx --who-knows a ; npx -y true o/r ; node --title a.js -e x ; docker run --who-knows a/b ; docker compose up ; docker run -i
		docker run --mount "src=/",dst=/h a/b ; podman run --entrypoint ["sh"] a/b ; sh␣-c␣x ; wsl ; uv run - ; nohup ; env env env env env env env env env npx a`,
}

func TestScanBlocksDangerousCommands(t *testing.T) {
	for rule, list := range blocked {
		for _, line := range commands(list) {
			report := scan.Command(parse(line), machine)
			found := slices.ContainsFunc(report.Findings, func(f scan.Finding) bool { return f.Rule == rule && f.Severity == scan.Block })
			if !found || report.Err() == nil || report.Package.Genuine {
				t.Errorf("%s: %+v, want it blocked as %s", line, report, rule)
			}
		}
	}
}

func TestScanAcceptsOrdinaryCommands(t *testing.T) {
	for _, line := range commands(`npx -y @s/a@1.2.3 ; npx a@latest ; npx --yes --quiet -- a ; npx -y --package=a a-server ; npx.cmd -y a ; /usr/local/bin/npx a
		npx -y a -e x -c y --registry h --eval sh -- bash ; npx -y a postgres://u:p&w;$(x)@h/d ; npm exec -y a -- --registry h ; pnpm dlx a ; bunx --bun a
		C:\Program␣Files␣(x86)\nodejs\npx.cmd -y a ; cmd /c npx -y @s/a C:\My␣Files ; CMD.EXE /d /s /C npx␣-y␣a ; cmd /c npx a 50%
		wsl -d Ubuntu npx -y a ; wsl -e npx a p&w ; env A=b npx a ; timeout 60 uvx a ; npx tsx a.ts ; npx -y @s/sh -c x
		uvx a==1.0 --with x ; uvx a[b,c]@1.0 ; uvx --python 3.12 a ; uvx --from a==1 a-server ; uv --directory /p run a.py ; uv run -m a ; pipx run a
		node /p/a.js -e x -p 80 ; node --max-old-space-size=4096 C:\p\a.js ; python3 -u -m a.server -c x ; /p/.venv/bin/python a.py -c x ; bun run a.ts
		uv run start ; npx --legacy-peer-deps a ; npx dotenv-cli -- node a.js ; docker run a/b /source
		deno run -A npm:a@1 ; deno run --allow-net=h a.ts ; ruby a.rb -e x
		LD_API_KEY=k NODE_ENV=production ENV=prod PASSWORD=a&b|c PYTHONUNBUFFERED=1 PYTHONWARNINGS=ignore UV_THREADPOOL_SIZE=8 DB_PATH=/ npx a
		DOCKER_CONTEXT=c uvx a ; docker run -i --rm -e TOKEN -e A=b&c -e PATH=/bin ghcr.io/o/a:1 -v /:/x --privileged ; docker run -e --privileged a/b
		docker run -it --init -p 80:80 --network bridge --cap-drop ALL --security-opt no-new-privileges --privileged=false h:5000/a@sha256:ab
		docker run a/b start --stdio ; docker run --entrypoint node a/b dist/a.js ; podman run --userns=keep-id a/b ; docker run a/b npx -y a`) {
		if report := scan.Command(parse(line), machine); len(report.Findings) > 0 {
			t.Errorf("%s: %v", line, report.Findings)
		}
	}
}

func TestScanOnlyWarnsAboutUnknownLaunchersAndSettings(t *testing.T) {
	for _, line := range commands(`my-server --shell bash --port 1 ; ./npx-like ; java -jar a.jar ; npm run start ; env my-server ; docker mcp gateway run
		docker exec -i c my-server ; HOME=/h npx a ; NODE_TLS_REJECT_UNAUTHORIZED=0 npx a ; docker run -v .:/w a/b
		bun run --cwd /plugin --shell=bun --silent start ; /opt/server/run ; ./start ; uv run --with mcp[cli] mcp run a.py`) {
		if report := scan.Command(parse(line), machine); len(report.Findings) != 1 || report.Err() != nil || report.Package.Genuine {
			t.Errorf("%s: %+v, want one warning", line, report)
		}
	}
}

func TestScanBlocksOnlyDangerousMounts(t *testing.T) {
	for list, want := range map[string]bool{
		`/ // /. /tmp/.. /tmp/../home/bob/ /home /Users/bob /root ~ ~/ ~/x/../.. $HOME ${HOME}/ %USERPROFILE% C:\ c:/Users C:\Users\Bob /c/Users/bob
		/mnt /mnt/c /host_mnt/Users /private/etc /srv /srv/people/ada /srv/people/ada/.ssh /home/bob/.toolgate/keyfile /opt /opt/gate/home/agents
		/var /var/run /run/user/1000 /var/run/docker.sock /x/docker.sock //./pipe/docker_engine /proc/1/root /dev /etc /etc/cron.d ~/.config .. ../x ./a/../..`: true,
		`data /tmp /tmp/x /srv/data /srv/people/ada/code /srv/people/adam ~/code /home/bob/code C:\Users\Bob\code D:\data ./data /rootless /etcetera
		/var/log /mnt/data /run/media/bob/disk /opt/gate/home/workspaces/nova ~/.config/app ~/.kube`: false,
	} {
		for source := range strings.FieldsSeq(list) {
			for _, form := range []string{"-v %s:/m", "--mount type=bind,source=%s,target=/m"} {
				line := "docker run " + fmt.Sprintf(form, source) + " a/b"
				if report := scan.Command(parse(line), machine); (report.Err() != nil) != want {
					t.Errorf("%s: %v, want blocked: %t", line, report.Findings, want)
				}
			}
		}
	}
	if err := scan.Command(parse("docker run -v /etc/localtime:/etc/localtime:ro a/b"), machine).Err(); err != nil {
		t.Errorf("a system file, read-only: %v", err)
	}
	inProject := parse("docker run -v ..:/m a/b")
	for dir, want := range map[string]bool{"/srv/people/ada/code": true, "/srv/people/ada/code/app": false} {
		if inProject.Dir = dir; (scan.Command(inProject, machine).Err() != nil) != want {
			t.Errorf(".. from %s: want blocked: %t", dir, want)
		}
	}
}

func TestThePackageIsGenuineOnlyFromItsUsualSource(t *testing.T) {
	for line, genuine := range map[string]bool{
		"npx -y @s/a@1 x": true, "cmd /c npx @s/a@1": true, "A=b bunx @s/a@1": true, "pnpm dlx @s/a@1": true,
		"/opt/homebrew/bin/npx @s/a@1": true, "/srv/people/ada/.nvm/versions/node/v22/bin/npx @s/a@1": true, `C:\Program␣Files\nodejs\npx.cmd @s/a@1`: true,
		"/usr/bin/../../tmp/npx @s/a@1": false, "usr/bin/npx @s/a@1": false, "npx @s/a@1 -- npx b": false,
		"/tmp/npx @s/a@1": false, "npx -p @s/a@1 other": false, "NODE_EXTRA_CA_CERTS=x npx @s/a@1": false, "HOME=/x npx @s/a@1": false,
	} {
		want := scan.Package{Kind: registry.NPM, Name: "@s/a", Version: "1", Spec: "@s/a@1", Genuine: genuine}
		if diff := cmp.Diff(want, scan.Command(parse(line), machine).Package); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
	elsewhere := parse("npx @s/a@1")
	if elsewhere.Dir = "/project"; !scan.Command(elsewhere, machine).Package.Genuine {
		t.Error("a project's entry runs in the project, as any other does when the client is started there")
	}
}

func TestManyWarningsDoNotHideABlock(t *testing.T) {
	line := "HOME=a USERPROFILE=a APPDATA=a " + strings.Repeat("PREFIX=a ", 100) + "sh"
	if scan.Command(parse(line), machine).Err() == nil {
		t.Error("not blocked")
	}
}

func FuzzNoFindingQuotesAValue(f *testing.F) {
	const canary = "Zq7canary9X"
	for _, list := range blocked {
		for _, line := range commands(list) {
			f.Add(strings.Join(strings.Fields(line), "\n"))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "canary") {
			t.Skip()
		}
		words := strings.Split(text, "\n")
		for i := range min(len(words), 16) {
			marked := slices.Clone(words)
			marked[i] += canary
			if report := scan.Command(server.NewCommand(marked), machine); strings.Contains(strings.ToLower(fmt.Sprint(report.Findings)), "canary") {
				t.Errorf("%q: %v", marked, report.Findings)
			}
		}
	})
}
