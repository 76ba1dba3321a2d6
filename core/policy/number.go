package policy

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// exponentBits leaves room to add a number's length to its exponent.
const exponentBits = 62

// decimal is sign × 0.digits × 10^exponent. Kept as text, it compares exactly
// and costs no more than its length, however large the exponent.
type decimal struct {
	sign     int
	digits   string // no zero at either end
	exponent int64
}

// compareNumbers reports false unless both are numbers with exponents that fit.
func compareNumbers(a, b rawjson.Value) (order int, ok bool) {
	x, okX := parseDecimal(a)
	y, okY := parseDecimal(b)
	if x.sign != y.sign {
		return cmp.Compare(x.sign, y.sign), okX && okY
	}
	return x.sign * cmp.Or(cmp.Compare(x.exponent, y.exponent), strings.Compare(x.digits, y.digits)), okX && okY
}

func parseDecimal(v rawjson.Value) (decimal, bool) {
	if !v.IsNumber() {
		return decimal{}, false
	}
	d := decimal{sign: 1}
	text, negative := strings.CutPrefix(string(v), "-")
	if negative {
		d.sign = -1
	}
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.ParseInt(text[at+1:], 10, exponentBits)
		if err != nil {
			return decimal{}, false
		}
		text, d.exponent = text[:at], exponent
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}, true
	}
	d.exponent += int64(len(digits) - len(fraction))
	d.digits = strings.TrimRight(digits, "0")
	return d, true
}
