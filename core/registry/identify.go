package registry

import (
	"net/url"
	"strings"
)

// identify checks the package's name and source, and pins it to its own version.
func (a *packageBuilder) identify(p fields) {
	version, source := p.word("version"), ""
	if base := p.word("registrybaseurl"); base != "" {
		source = "an invalid address"
		if u, err := url.Parse(base); err == nil && u.Host != "" {
			source = strings.ToLower(u.Host)
		}
	}
	switch a.Origin.Kind {
	case NPM:
		a.identifyNPM(version)
		a.requirePublic(source, strings.Contains(source, ".npmjs."))
	case PyPI:
		a.identifyPyPI(version)
		a.requirePublic(source, source == "pypi.org" || source == "pypi.python.org")
	default:
		a.identifyImage(version, source)
	}
	if a.Origin.Version == "0.0.0" {
		a.note("Version 0.0.0 is usually replaced when a package is published, and may not exist.")
	}
}

// requirePublic refuses a package from a private registry, whose name could
// otherwise fetch a stranger's public package.
func (a *packageBuilder) requirePublic(source string, public bool) {
	if source != "" && !public {
		a.refuse(OtherSource, "the package is at %s, not in the public %s registry", source, a.Origin.Kind)
	}
}

func (a *packageBuilder) requireName(valid bool) {
	if !valid {
		a.refuse(InvalidPackage, "%q is not the name of a package of the kind %s", a.Origin.Identifier, a.Origin.Kind)
	}
}

// IsPlainName reports whether name could be a package's, a tag or a program, and no path or option.
func IsPlainName(name string) bool {
	return name != "" && consistsOf(name, alphanumeric+"._-") && consistsOf(name[:1], alphanumeric)
}

// IsArchive recognises what npx and uvx would take for a local file.
func IsArchive(name string) bool {
	for _, ending := range []string{".tgz", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".whl", ".zip"} {
		if strings.HasSuffix(strings.ToLower(name), ending) {
			return true
		}
	}
	return false
}

func (a *packageBuilder) identifyNPM(version string) {
	id := a.Origin.Identifier
	if at := strings.LastIndexByte(id, '@'); at > 0 {
		if id = id[:at]; version == "" {
			version = a.Origin.Identifier[at+1:]
		}
		if !isVersionText(a.Origin.Identifier[at+1:]) {
			id = ""
		}
	}
	scope, name, scoped := strings.Cut(id, "/")
	a.requireName(scoped && strings.HasPrefix(scope, "@") && IsPlainName(scope[1:]) && IsPlainName(name) || IsPlainName(id) && !IsArchive(id))
	if a.Installable() {
		a.Origin.Identifier = id
	}
	release, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimPrefix(version, "v"), "+", "-"), "-")
	if a.pinTo(version, consistsOf(release, digits+".") && strings.Count(release, ".") == 2) {
		a.pin = "@" + version
	}
}

func (a *packageBuilder) identifyPyPI(version string) {
	id, extras := cutExtras(a.Origin.Identifier)
	if a.requireName(IsPlainName(id) && !IsArchive(id)); a.Installable() {
		a.Origin.Identifier, a.extras = id, extras
	}
	exact := strings.IndexAny(strings.TrimPrefix(version, "v"), digits) == 0 && consistsOf(version, alphanumeric+".-+!") && !strings.HasSuffix(version, ".x")
	if a.pinTo(version, exact) && exact {
		a.pin = "==" + version
	}
}

func cutExtras(spec string) (name, extras string) {
	name, list, found := strings.Cut(spec, "[")
	if list, closed := strings.CutSuffix(list, "]"); found && closed && consistsOf(list, alphanumeric+",._-") {
		return name, "[" + list + "]"
	}
	return spec, ""
}

func (a *packageBuilder) identifyImage(version, source string) {
	image, tag, digest := splitImage(a.Origin.Identifier)
	first, _, nested := strings.Cut(image, "/")
	hasHost := nested && (strings.ContainsAny(first, ".:") || first == "localhost")
	if !hasHost && source != "" && !strings.HasSuffix("."+source, ".docker.io") && source != "hub.docker.com" {
		image = source + "/" + image
	}
	a.requireName(image != "" && consistsOf(image[:1], alphanumeric) && consistsOf(image, alphanumeric+"._-/:") && !strings.Contains(image, "//"))
	if !a.Installable() {
		return
	}
	a.Origin.Identifier = strings.ToLower(image) // Docker refuses capitals, and registries ignore case.
	if tag == "" && digest == "" {
		if tag = version; strings.HasPrefix(version, "sha256:") {
			tag, digest = "", version
		}
	}
	if a.pinTo(tag, strings.ContainsAny(tag, digits) && !strings.Contains(tag, "latest")) {
		a.pin = ":" + tag
		if !IsPlainName(tag) {
			a.refuse(InvalidPackage, "%q is not an image's tag", tag)
		}
	}
	if digest != "" {
		a.pin += "@" + digest
		a.Origin.Version, a.Origin.UnpinnedReason = digest, ""
		if algorithm, sum, _ := strings.Cut(digest, ":"); !IsPlainName(algorithm) || !IsPlainName(sum) {
			a.refuse(InvalidPackage, "%q is not an image's digest", digest)
		}
	}
}

// splitImage takes an image reference apart. It does not mistake a registry's port for a tag.
func splitImage(reference string) (image, tag, digest string) {
	image, digest, _ = strings.Cut(reference, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		image, tag = image[:colon], image[colon+1:]
	}
	return image, tag, digest
}

// pinTo records the pin, or why there is none, and reports whether version can
// be written after the package's name.
func (a *packageBuilder) pinTo(version string, exact bool) bool {
	switch {
	case version == "":
		a.Origin.UnpinnedReason = "the entry gives no version of the package"
	case strings.ContainsAny(version, "${") || strings.Contains(version, "<") && strings.HasSuffix(version, ">"):
		a.Origin.UnpinnedReason = "the entry's version is the unfilled placeholder " + version
	case !isVersionText(version):
		a.refuse(InvalidPackage, "%q is not a version", version)
	case exact:
		a.Origin.Version = version
		return true
	default:
		a.Origin.UnpinnedReason = "the entry asks for " + version + ", which changes over time"
		return true
	}
	return false
}

// isVersionText accepts a version, a tag or a range, and no path, alias or address.
func isVersionText(text string) bool {
	return text != "" && consistsOf(text, alphanumeric+".-+_!^~*<>=,") && !strings.ContainsAny(text[:1], ".-") && !IsArchive(text)
}
