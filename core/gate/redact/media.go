package redact

import (
	"bytes"
	"slices"
)

// shortestBinary is the least base64 that is taken for binary data by its member's name alone.
const shortestBinary = 128

// signatures are how common files start in base64: PNG, JPEG, GIF, WebP and WAV,
// PDF, ZIP, gzip, Ogg, FLAC, MP3, WebM and WOFF.
var signatures = [...]string{"iVBORw0KGg", "/9j/", "R0lGOD", "UklGR", "JVBERi0", "UEsDB", "H4sI", "T2dnUw", "ZkxhQ", "SUQz", "GkXfo", "d09G"}

// isBinary reports whether a member holds the bytes of a content block or a
// resource, as when a server repeats its content in structuredContent.
func isBinary(name, value []byte) bool {
	return (string(name) == "data" || string(name) == "blob") && len(value) >= shortestBinary && len(value)%4 == 0 &&
		base64Text.end(value, 0) == len(value)
}

// outsideMedia drops the findings that lie within the base64 of a data: URL or of
// a known kind of file, where they are chance. What is known exactly stays. The spans are in order.
func outsideMedia(spans []span, text []byte) []span {
	end, media := 0, false // of the latest run of base64 that was looked at
	return slices.DeleteFunc(spans, func(s span) bool {
		if s.kind == Credential || s.kind == Literal || base64Text.end(text[:s.end], s.start) < s.end {
			return false
		}
		if s.start >= end {
			earlier := end
			start := base64Text.start(text, s.start)
			end = base64Text.end(text, s.end)
			if start = firstLine(text, start, end-start, earlier); start >= earlier {
				media = opensMedia(text, start)
			}
		}
		return media
	})
}

// firstLine returns where base64 that is wrapped at this width begins, given the
// start of one of its lines. It goes back no further than the line that holds limit.
func firstLine(text []byte, start, width, limit int) int {
	for (width == 64 || width == 76) && start >= limit && byteAt(text, start-1) == '\n' {
		end := len(bytes.TrimSuffix(text[:start-1], []byte("\r")))
		above := base64Text.start(text, end)
		if end-above != width {
			break
		}
		start = above
	}
	return start
}

func opensMedia(text []byte, start int) bool {
	return bytes.HasSuffix(text[:start], []byte(";base64,")) ||
		slices.ContainsFunc(signatures[:], func(signature string) bool { return hasPrefix(text[start:], signature) })
}
