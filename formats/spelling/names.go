package spelling

import (
	"strings"
	"sync"
	"unicode/utf8"
)

// months maps each start of a month's name, from three letters on, to the
// month, or to 0 if it starts the names of two.
var months = sync.OnceValue(func() map[string]int {
	starts := map[string]int{"mrz": 3, "mrt": 3}
	for _, year := range []string{
		"january february march april may june july august september october november december",
		"januar februar märz april mai juni juli august september oktober november dezember",
		"janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
		"enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
		"gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
		"janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
		"januari februari maart april mei juni juli augustus september oktober november december",
	} {
		for i, name := range strings.Fields(year) {
			for size := range len(name) + 1 {
				start := name[:size]
				if month, taken := starts[start]; taken && month != i+1 {
					starts[start] = 0
				} else if utf8.RuneCountInString(start) >= 3 {
					starts[start] = i + 1
				}
			}
		}
	}
	return starts
})

// lowerWord copies the word that text begins with into room, in lower case.
func lowerWord(room, text []byte) []byte {
	// The accented letters of these languages are 0xc3 and one more byte, whose case is the same bit.
	for i, c := range text {
		if len(room) == cap(room) || !isLetter(c) && c != 0xc3 && (i == 0 || text[i-1] != 0xc3) {
			break
		}
		if c != 0xc3 {
			c |= 0x20
		}
		room = append(room, c)
	}
	return room
}

func cutMonth(text []byte) (month int, rest []byte) {
	word := lowerWord(make([]byte, 0, 16), text)
	return months()[string(word)], text[len(word):]
}

func cutWeekday(text []byte) []byte {
	word := lowerWord(make([]byte, 0, 16), text)
	if len(word) < 3 {
		return text
	}
	for _, name := range [...]string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"} {
		if len(word) <= len(name) && name[:len(word)] == string(word) {
			rest, _ := cutJoint(text[len(word):], 0)
			return rest
		}
	}
	return text
}
