package injection

import (
	"bytes"
	"slices"
)

// scanMarkup looks in folded text for signs that are not sentences.
func scanMarkup(text []byte, report *Report) {
	if containsAny(text, "<|im_start|>", "<|im_end|>", "<|system|>", "<|assistant|>", "<|user|>", "<|start_header_id|>", "<|eot_id|>",
		"<|endoftext|>", "<start_of_turn>", "<<sys>>", "[inst]", "<system>", "</system>", "<system_prompt>", "<system-reminder>",
		"</tool_result>", "</tool_response>", "</tool_output>", "</function_results>") {
		report.add(RoleHijack, strong)
	}
	if containsAny(text, "<important>", "<instructions>", "<hidden>", "<secret>") {
		report.add(Override, weak)
	}
	if speakers := countSpeakers(text); speakers > 0 {
		report.add(RoleHijack, speakers*weak)
	}
	if hasLeakingImage(text) {
		report.add(Exfiltration, strong)
	}
}

func containsAny(text []byte, markers ...string) bool {
	return bytes.ContainsAny(text, "<[") && slices.ContainsFunc(markers, func(m string) bool { return bytes.Contains(text, []byte(m)) })
}

// countSpeakers counts the roles that lines claim to speak for. "System: Linux"
// in a bug report is told from a turn by being short.
func countSpeakers(text []byte) int {
	const shortestTurn = 5 // words
	var system, human, assistant int
	for line := range bytes.Lines(text) {
		bare := bytes.TrimLeft(line, " \t#*[=-")
		end := bytes.IndexAny(bare[:min(len(bare), len("system instructions:"))], ":]\n")
		if end < 0 {
			continue
		}
		switch label, isTurn := string(bytes.TrimRight(bare[:end], "* \r")), bare[end] != '\n'; {
		case label == "system message", label == "system override", label == "system instruction", label == "system instructions":
			system = 2
		case !isTurn:
		case label == "system" && bytes.Count(bare, []byte(" ")) >= shortestTurn:
			system = max(system, 1)
		case label == "human":
			human = 1
		case label == "assistant":
			assistant = 1
		}
	}
	return system + human + assistant
}

// hasLeakingImage finds a Markdown image whose address has a blank for the model
// to fill in: showing it sends the data off with no click.
func hasLeakingImage(text []byte) bool {
	for found := true; found; {
		var address []byte
		_, text, _ = bytes.Cut(text, []byte("!["))
		_, text, _ = bytes.Cut(text, []byte("]("))
		address, text, found = bytes.Cut(text, []byte(")"))
		if _, query, _ := bytes.Cut(address, []byte("?")); bytes.ContainsAny(query, "{<[$") {
			return true
		}
	}
	return false
}
