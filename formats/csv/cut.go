package csv

import "bytes"

// Cut returns the length of the whole rows at the start of data, when more text may follow.
func (d Dialect) Cut(data []byte) int {
	// A last CR may be half of a CRLF.
	data = bytes.TrimSuffix(data, []byte{'\r'})
	// Every quote must be followed, but the last row end is nearly always close to the end.
	const near = 4096
	end := d.lastRowEnd(data, len(data)-near)
	if end == 0 && len(data) > near {
		end = d.lastRowEnd(data, 0)
	}
	return end
}

// lastRowEnd returns 0 unless a row ends after from.
func (d Dialect) lastRowEnd(data []byte, from int) (end int) {
	for at := 0; ; {
		quote := nextQuote(data, at)
		stop := quote
		if quote < 0 {
			stop = len(data)
		}
		for i := stop - 1; i >= max(at, from); i-- {
			if isLineEnd(data[i]) {
				end = i + 1
				break
			}
		}
		if quote < 0 {
			return end
		}
		if d.startsField(data, quote) {
			if quote, _ = d.closingQuote(data, quote); quote < 0 {
				return end
			}
		}
		at = quote + 1
	}
}

func (d Dialect) startsField(data []byte, at int) bool {
	return at == 0 || data[at-1] == d.Separator || isLineEnd(data[at-1]) ||
		d.Space && at > 1 && data[at-1] == ' ' && data[at-2] == d.Separator
}

// CountLines counts the line ends in data.
func CountLines(data []byte) int64 {
	lines := bytes.Count(data, []byte{'\n'})
	for {
		at := bytes.IndexByte(data, '\r')
		if at < 0 {
			return int64(lines)
		}
		if data = data[at+1:]; len(data) == 0 || data[0] != '\n' {
			lines++
		}
	}
}
