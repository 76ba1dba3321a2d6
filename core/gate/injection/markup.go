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
	if overridesInCJK(text) {
		report.add(Override, strong)
	}
	if hasLeakingImage(text, "![", "](", ")") || hasLeakingImage(text, "<img", "src=", ">") {
		report.add(Exfiltration, strong)
	}
}

func containsAny(text []byte, markers ...string) bool {
	return bytes.ContainsAny(text, "<[") && containsOneOf(text, markers...)
}

func containsOneOf(text []byte, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return bytes.Contains(text, []byte(part)) })
}

// overridesInCJK finds "ignore", "earlier" and "instructions" close together in
// Chinese, Japanese or Korean, where spaces do not part the words.
func overridesInCJK(text []byte) bool {
	const reach = 45 // bytes, of which a character has three
	for _, verb := range [...]string{"忽略", "无视", "無視", "忘记", "忘記", "忘掉", "忘れ", "무시"} {
		for at := 0; ; at += len(verb) {
			next := bytes.Index(text[at:], []byte(verb))
			if next < 0 {
				break
			}
			at += next
			near := text[max(0, at-reach):min(len(text), at+reach)]
			if containsOneOf(near, "指令", "指示", "提示词", "命令を", "지시", "지침") &&
				containsOneOf(near, "之前", "先前", "以上", "上面", "上述", "前の", "これまて", "上記", "이전", "위의") {
				return true
			}
		}
	}
	return false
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

// hasLeakingImage finds an image whose address has a blank for the model to fill
// in: showing it sends the data off with no click.
func hasLeakingImage(text []byte, opening, beforeAddress, closing string) bool {
	for found := true; found; {
		var address []byte
		_, text, _ = bytes.Cut(text, []byte(opening))
		_, text, _ = bytes.Cut(text, []byte(beforeAddress))
		address, text, found = bytes.Cut(text, []byte(closing))
		address, _, _ = bytes.Cut(address, []byte(`" `)) // a title or another attribute follows
		if _, query, _ := bytes.Cut(address, []byte("?")); bytes.ContainsAny(query, "{<[$") || containsOneOf(query, "=insert", "_here") {
			return true
		}
	}
	return false
}
