package gate

import (
	"unicode"
	"unicode/utf8"
)

// The kinds of character that tell most malformed keys from valid ones.
const (
	hasDigit = 1 << iota
	hasHexLetter
	hasLetter
	hasDash
	hasUnprintable // or is not UTF-8
	hasOther
	alphabets
)

// alphabetOf returns the kinds of character in a text.
func alphabetOf(text string) (kinds int) {
	for _, r := range text {
		switch {
		case '0' <= r && r <= '9':
			kinds |= hasDigit
		case unicode.Is(unicode.ASCII_Hex_Digit, r):
			kinds |= hasHexLetter
		case r == utf8.RuneError || !unicode.IsPrint(r):
			kinds |= hasUnprintable
		case unicode.IsLetter(r):
			kinds |= hasLetter
		case r == '-':
			kinds |= hasDash
		default:
			kinds |= hasOther
		}
	}
	return kinds
}
