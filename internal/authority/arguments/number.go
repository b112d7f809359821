package arguments

import (
	"math/big"
	"regexp"
	"strings"
)

// The text and its exponent are short, so that no number is costly to expand.
const maxNumberBytes = 128

var numberText = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?$`)

// ParseNumber reads a number as JSON writes it, exactly.
func ParseNumber(text string) (*big.Rat, bool) {
	if len(text) > maxNumberBytes || !numberText.MatchString(text) {
		return nil, false
	}
	return new(big.Rat).SetString(text)
}

// ParsePlainNumber takes no exponent, at which many readers of text stop.
func ParsePlainNumber(text string) (*big.Rat, bool) {
	if strings.ContainsAny(text, "eE") {
		return nil, false
	}
	return ParseNumber(text)
}

// CanonicalNumber returns the shortest plain decimal of the same value.
func CanonicalNumber(text string) (string, bool) {
	number, ok := ParseNumber(text)
	if !ok {
		return "", false
	}
	digits, _ := number.FloatPrec()
	text = number.FloatString(digits)
	return text, len(text) <= maxNumberBytes
}
