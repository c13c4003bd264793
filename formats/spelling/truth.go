package spelling

import "bytes"

// truths are the words that spreadsheets save in other languages.
var truths = map[string][]byte{
	"WAHR": yes, "VRAI": yes, "VERDADERO": yes, "VERO": yes, "VERDADEIRO": yes, "WAAR": yes,
	"FALSCH": no, "FAUX": no, "FALSO": no, "ONWAAR": no,
}

var yes, no = []byte("true"), []byte("false")

// Truth returns a boolean in English.
func Truth(value []byte) []byte {
	value = bytes.TrimSpace(value)
	if len(value) >= 4 && value[0] < 'a' {
		if english, ok := truths[string(value)]; ok {
			return english
		}
	}
	return value
}
