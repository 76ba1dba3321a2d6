package registry

import (
	"slices"
	"strings"
)

// launcher is the program that runs one kind of package.
type launcher struct {
	program string
	prelude []Argument
	// redundant words repeat the prelude, or would keep stdio from working.
	redundant []string
	// from are the flags that name the package when its program has another name.
	from []string
	// switches and valued are its own flags, without and with a value.
	switches, valued []string
}

// launcherOf lists the dangerous flags too: they must stay where a scan sees them.
func launcherOf(kind Kind) launcher {
	switch kind {
	case NPM:
		return launcher{
			program: "npx", prelude: []Argument{Words("-y")},
			redundant: strings.Fields("npx -y --yes run"), from: strings.Fields("--package -p"),
			switches: strings.Fields(`-q --quiet -s --silent --no --no-install --offline --prefer-offline --prefer-online
				--ignore-existing --ignore-scripts --legacy-peer-deps --force --no-audit --no-fund --no-update-notifier`),
			valued: strings.Fields(`--package -p --call -c --registry --cache --prefix --userconfig --globalconfig --loglevel
				--node-options --node-arg -n --shell --script-shell --npm --workspace -w --before --proxy --https-proxy --git`),
		}
	case PyPI:
		return launcher{
			program: "uvx", redundant: strings.Fields("uvx -y run"), from: strings.Fields("--from"),
			switches: strings.Fields(`-q --quiet -n --no-cache -U --upgrade --refresh --reinstall --isolated --offline --native-tls
				--no-index --no-config --no-build --no-progress --managed-python --no-managed-python --compile-bytecode`),
			valued: strings.Fields(`--from --with -w --with-editable --with-requirements --python -p --index --index-url -i
				--default-index --extra-index-url --find-links -f --index-strategy --constraints -c --overrides --env-file
				--prerelease --exclude-newer --refresh-package --directory --project --config-file --cache-dir --allow-insecure-host`),
		}
	case OCI:
		return launcher{
			program: "docker", prelude: []Argument{Words("run", "-i", "--rm")},
			redundant: strings.Fields("docker run -i --interactive --rm -t --tty -it -ti -d --detach"),
			switches:  strings.Fields("--init --privileged --read-only -P --publish-all -q --quiet --no-healthcheck --oom-kill-disable --use-api-socket"),
		}
	}
	return launcher{}
}

// takesValue reports whether a lone flag of the launcher consumes the next word.
func (l launcher) takesValue(flag string) bool {
	if l.program == "docker" {
		return strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") && (len(flag) == 2 || strings.HasPrefix(flag, "--")) &&
			!slices.Contains(l.switches, flag) && !slices.Contains(l.redundant, flag)
	}
	return slices.Contains(l.valued, flag)
}

// owns reports whether a flag is the launcher's rather than the package's.
func (l launcher) owns(flag string) bool {
	if at := strings.IndexAny(flag, "= "); at >= 0 {
		flag = flag[:at]
	}
	return l.program == "docker" || slices.Contains(l.switches, flag) || slices.Contains(l.valued, flag) || strings.HasSuffix(flag, ":registry")
}
