package rawjson_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/core/rawjson"
)

// checkAgainstLibrary fails unless every way into the scanner judges text as jsontext does, and
// finds the same members and elements in it.
func checkAgainstLibrary(t *testing.T, text []byte) (valid bool) {
	t.Helper()
	loneSurrogates := jsontext.AllowInvalidUTF8(true)
	valid = utf8.Valid(text) && jsontext.Value(text).IsValid(loneSurrogates)
	v, err := rawjson.Parse(text)
	if (err == nil) != valid || valid && !bytes.Equal(v, bytes.Trim(text, " \t\r\n")) {
		t.Fatalf("Parse(%q) = %q, %v; to jsontext, valid is %t", text, v, err, valid)
	}

	var parts []rawjson.Value
	s := rawjson.NewScanner(text)
	if s.AtObject() {
		members, _ := s.Object(nil, nil)
		for _, m := range members {
			parts = append(parts, m.Quoted(), m.Value)
		}
	} else {
		parts = s.Value().Elements()
	}
	if err := s.Finish(); (err == nil) != valid {
		t.Fatalf("scanning %q gave %v; to jsontext, valid is %t", text, err, valid)
	}

	wellFormed := jsontext.Value(text).IsValid(loneSurrogates, jsontext.AllowDuplicateNames(true))
	if _, err := rawjson.Split(text, len(text)+1); (err == nil) != (wellFormed && jsontext.Value(text).Kind() == '[') {
		t.Fatalf("Split(%q) gave %v; to jsontext, well formed is %t", text, err, wellFormed)
	}

	if v.IsObject() || v.IsArray() {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(text), loneSurrogates)
		_, _ = decoder.ReadToken() // The text is valid.
		for _, part := range parts {
			if theirs, _ := decoder.ReadValue(); !bytes.Equal(part, theirs) {
				t.Fatalf("a part of %q is %q to us and %q to jsontext", text, part, theirs)
			}
		}
		if next := decoder.PeekKind(); next != '}' && next != ']' {
			t.Fatalf("jsontext finds more than %d parts in %q", len(parts), text)
		}
	}
	return valid
}

var scannerSeeds = []string{
	` {"a" : [1, -0.5e+10, 2E-3, 0, true, false, null, {}, [ ]] , "b":{"a":"x","c":{"a":1}},"\u0063":"é😀"}`,
	`["\"\\\/\b\f\n\r\t\u00e9\uD83D\uDE00\ud800","plain text that is longer than the forty bytes after which it is read in blocks, twice over\n"]`,
	`{"\ud800":1,"\ufffc":2,"\ud83d\ude00":3,"😁":4,"ab":5,"a\u0063":6,"":7,"\/":8,".":9}`,
	`[{"a":1,"a":2}]`, `-12.0`, "\t\"\"\r\n",
}

func FuzzScannerAgreesWithJSONText(f *testing.F) {
	for _, seed := range scannerSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkAgainstLibrary(t, text) })
}

func TestScannerAgreesWithJSONTextAfterAnyOneByteChanges(t *testing.T) {
	for _, seed := range scannerSeeds {
		for at := range len(seed) {
			checkAgainstLibrary(t, []byte(seed[:at]))
			checkAgainstLibrary(t, []byte(seed[:at]+seed[at+1:]))
			for c := range 256 {
				changed := []byte(seed)
				changed[at] = byte(c)
				checkAgainstLibrary(t, changed)
				checkAgainstLibrary(t, append(changed[:at+1], seed[at:]...))
			}
		}
	}
}

func TestScannerAgreesWithJSONTextAtEveryOffsetInALongString(t *testing.T) {
	for _, opening := range []string{`["`, `["\n`} { // An escape changes how the bytes after it are read.
		for offset := range 1100 {
			for _, piece := range []string{`\"`, `\\`, `\\\"`, `\u00e9`, `é`, `","`, `"`, `\x`, `\u00g9`, `\u123`, "\x1f", "\x7f", "\n", "\xc3"} {
				before := opening + strings.Repeat("x", offset) + piece
				checkAgainstLibrary(t, []byte(before+`"]`))
				checkAgainstLibrary(t, []byte(before+strings.Repeat(" ", 48)+`"]`))
			}
		}
	}
}

func TestScannerAgreesWithJSONTextOnDuplicatesAmongManyKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	outcomes := map[bool]int{}
	for range 200 {
		count := 1 + random.IntN([]int{40, 1500}[random.IntN(2)])
		members := make([]string, count)
		for i := range members {
			members[i] = fmt.Sprintf([]string{`"k%d":{"k1":0}`, `"\u006b%d":0`}[random.IntN(2)], random.IntN(count*count))
		}
		outcomes[checkAgainstLibrary(t, []byte("{"+strings.Join(members, ",")+"}"))]++
	}
	if outcomes[true] < 20 || outcomes[false] < 20 {
		t.Errorf("the objects were not a mix of valid and invalid ones: %v", outcomes)
	}
}

func BenchmarkParse(b *testing.B) {
	const size = 1 << 20
	repeated := func(unit string) string { return strings.Repeat(unit, size/len(unit)) }
	for name, text := range map[string]string{
		"small":   `{"jsonrpc":"2.0","id":60,"method":"tools/call","params":{"name":"echo","arguments":{"text":"a short text of some forty bytes"}}}`,
		"plain":   `"` + repeated("The quick brown fox jumps over the lazy dog. ") + `"`,
		"escaped": `"` + repeated(`{\n  \"title\": \"Größe of \\\"dist\\\" doubles\",\n  \"labels\": [\"bug\", \"build\"]\n},\n`) + `"`,
		"objects": `[` + repeated(`{"number":1234,"title":"A title of a few words","open":true,"author":{"login":"ada","id":7},"labels":["bug","build"]},`) + `0]`,
	} {
		b.Run(name, func(b *testing.B) {
			text := []byte(text)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if _, err := rawjson.Parse(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
