package formats_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/pgcopy"
)

// sample is a file, and what reading it must give.
type sample struct {
	name, columns, text string
	options             config.CSV
	rename              map[string]string
	rows                string
	// complaints has words, parted by |, of the refusal or the bad rows.
	complaints string
}

const (
	idLabel = "id int, label text"
	twoRows = "(1,a) (2,b)"
)

func trySamples(t *testing.T, samples []sample) {
	b := newBench(t)
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) {
			if s.columns == "" {
				s.columns = idLabel
			}
			spec := b.spec(t, s.columns)
			spec.CSV, spec.Rename = s.options, s.rename
			b.load(t, spec, filesOf(s.text)).expect(t, s.rows, strings.FieldsFunc(s.complaints, func(r rune) bool { return r == '|' })...)
		})
	}
}

func TestLayouts(t *testing.T) {
	trySamples(t, []sample{
		{name: "clean", text: "id,label\n1,a\n2,b\n", rows: twoRows},
		{name: "mixed line ends", text: "id,label\r1,a\r\n2,b", rows: twoRows},
		{name: "doubled carriage returns", text: "id,label\r\r\n1,a\r\r\n2,b\r\r\n", rows: twoRows},
		{name: "semicolons", text: "id;label\n1;a,x\n", rows: `(1,"a,x")`},
		{name: "tabs", text: "id\tlabel\n1\ta\n2\tb\n", rows: twoRows},
		{name: "pipes", text: "id|label\n1|a;x\n", rows: "(1,a;x)"},
		{name: "separator by option", text: "id:label\n1:a\n2:b\n", options: config.CSV{Delimiter: ":"}, rows: twoRows},
		{name: "unknown separator", text: "id:label\n1:a\n", complaints: "line 1|csv.delimiter"},
		{name: "sep line", text: "sep=~\r\nid~label\r\n1~a\r\nx~b\r\n", rows: "(1,a)", complaints: "line 4"},
		{name: "titles", text: "\"Export, all\n\nLabel,monthly\nRows,2\n,\nid,label\n1,a\n2,b\n", rows: twoRows},
		{name: "group names", columns: "id int, a text, b text", text: ",Names,\nid,a,b\n1,x,y\n", rows: "(1,x,y)"},
		{name: "header sorted among the rows", text: "1,a\nid,label\n2,b\n", complaints: "line 1|header is below"},
		{name: "blank rows", text: "\n id,label\n1,a\n\n  \n,\n,,,\n\"\",\"\"\n2,b\n\n", rows: twoRows},
		{name: "empty texts are values", columns: "a text, b text", text: "a,b\n\"\",\"\"\n", rows: `("","")`},
		{name: "space after separators", text: "id, label\n1, \"a, x\"\n2,  b\n3, \n", rows: `(1,"a, x") (2," b") (3,)`},
		{name: "space only in values", text: "id,label\n 1 , a \n", rows: `(1," a ")`},
		{name: "dataframe index", text: ",id,label\n0,1,a\n1,2,b\n", rows: twoRows},
		{name: "trailing empty columns", text: "id,label,,\n1,a,,\n2,b\n", rows: twoRows},
		{name: "separator ends every row", text: "id,label\n1,a,\n2,b,\n", rows: twoRows},
		{name: "value in the trailing column", text: "id,label,\n1,a,\n2,b,c\n", rows: "(1,a)", complaints: "line 3|3 fields"},
		{name: "one row shifted", columns: "a text, b text", text: "a,b\nx,y\nSmith, J,\n", rows: "(x,y)", complaints: "line 3|3 fields"},
		{name: "short row", text: "id,label\n1,a\n2\n", rows: "(1,a)", complaints: "line 3|1 field,"},
		{name: "totals", text: "id,label\n1,a\nTotal,1\n", rows: "(1,a)", complaints: "line 3|column id|Total"},
		{
			name: "totals in a text column", columns: "a text, n numeric", text: "a;n\nx;1.200,5\ny;2\nTOTAL:;1.202,5\n;\n",
			rows: "(x,1200.5) (y,2)", complaints: "line 4|totals",
		},
		{name: "Total as a name", columns: "a text, n int", text: "a,n\nx,1\ny,2\nTotal,3\nTotal,5\n", rows: "(x,1) (y,2) (Total,3) (Total,5)"},
		{name: "psql footer", text: "id|label\n1|a\n2|b\n(2 rows)\n", rows: twoRows},
		{name: "header again", text: "id,label\n1,a\n\ufeff\"id\",\"label\"\nID,Label\n2,b\n", rows: twoRows},
		{name: "header again, reordered", columns: "a text, b text", text: "a,b\nx,y\nb,a\ny,x\n", complaints: "line 3|second header"},
		{name: "lone column holds its name", columns: "label text", text: "label\nlabel\n\\.\n", rows: `(label) ("\\.")`},
		{name: "lone column of decimal commas", columns: "n numeric", text: "n\n12,5\n", rows: "(12.5)"},
	})
}

func TestNames(t *testing.T) {
	trySamples(t, []sample{
		{name: "case and punctuation", columns: "order_id int, label text", text: "LABEL,Order-ID \na,1\n", rows: "(1,a)"},
		{name: "decomposed accent", columns: "café int", text: "Cafe\u0301\n1\n", rows: "(1)"},
		{name: "exact name wins", text: "ID,id,label\n9,1,a\n", rows: "(1,a)"},
		{name: "renamed", text: "no.,label\n1,a\n", rename: map[string]string{"No": "id"}, rows: "(1,a)"},
		{name: "renaming wins", text: "id,label,caption\n1,x,a\n", rename: map[string]string{"caption": "label"}, rows: "(1,a)"},
		{name: "twice", text: "id,label,label\n1,a,b\n", complaints: "column label|twice"},
		{name: "twice among extras", text: "id,label,x,x\n1,a,b,c\n", rows: "(1,a)"},
		{name: "fits two", columns: "a_b int, ab int", text: "A B\n1\n", complaints: "more than one|columns:"},
		{name: "no header", text: "1,a\n2,label\n", complaints: "line 1|csv.header"},
	})
}

func TestWithoutHeader(t *testing.T) {
	none := config.CSV{NoHeader: true}
	trySamples(t, []sample{
		{name: "the table's order", text: "1;a\n2;b\n", options: none, rows: twoRows},
		{name: "names", text: "a,x,1\nb,y,2\n", options: config.CSV{NoHeader: true, Names: []string{"label", "other", "id"}}, rows: twoRows},
		{name: "without the day", columns: "d date, id int, label text", text: "1,a\n", options: none, rows: "(,1,a)"},
		{name: "lone column", columns: "label text", text: "a;b\nc\n", options: none, rows: "(a;b) (c)"},
		{name: "wrong width", text: "1;a;x\n", options: none, complaints: "line 1|3 fields"},
		{name: "two separators fit", columns: "a text, b text", text: "1;12,5\n", options: none, complaints: "csv.delimiter"},
		{
			name: "COPY's text format", columns: "id int, ok bool, at timestamptz, label text",
			text: "1\tt\t2026-01-31 10:00:00+01\t\\N\n\\.\n", options: config.CSV{NoHeader: true, Nulls: []string{`\N`}},
			rows: `(1,t,"2026-01-31 09:00:00+00",)`,
		},
	})
}

func TestQuotes(t *testing.T) {
	trySamples(t, []sample{
		{name: "null and empty", text: "id,label\n1,\n2,\"\"\n", rows: `(1,) (2,"")`},
		{name: "line ends inside", text: "id,label\n1,\"a\r\nb\rc\"\nx,d\n", rows: "(1,\"a\r\nb\rc\")", complaints: "line 5"},
		{name: "inch marks", text: "id,label\n1,5\"\n2,7\"\n", rows: `(1,"5""") (2,"7""")`},
		{name: "text after the closing quote", text: "id,label\n1,\"Big\" Jim\n2,b\n", rows: "(2,b)", complaints: "line 2|column label|closing quote"},
		{name: "unclosed", text: "id,label\n1,a\n2,\"b\n3,c\n", complaints: "line 3|quote"},
		{name: "closed by a later row", text: "id,label\n1,\"a\n2,\"b\"\n", complaints: "line 2|quote"},
		{name: "backslash is text", text: "id,label\n1,\"c:\\\"\n2,\"\\\\x\\\"\"\"\n", rows: `(1,"c:\\") (2,"\\\\x\\""")`},
		{name: "Spark's backslashes", text: "id,label\n1,\"a\\\\,b\"\n2,\"say \\\"hi\\\"\"\n", rows: `(1,"a\\,b") (2,"say ""hi""")`},
		{name: "Spark's backslash at the end", text: "id,label\n1,\"5\\\"\"\n2,b\n", rows: `(1,"5""") (2,b)`},
	})
}

func TestEncodings(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
		text, _ = unicode.UTF16(order, bom).NewEncoder().String(text)
		return text
	}
	const text = "id\tlabel\n1\té😀\ufffd\n"
	trySamples(t, []sample{
		{name: "UTF-8 mark", text: "\ufeff\"id\",label\n1,a\n2,b", rows: twoRows},
		{name: "UTF-16LE mark", text: utf16(unicode.LittleEndian, unicode.UseBOM, text), rows: "(1,é😀\ufffd)"},
		{name: "UTF-16BE mark", text: utf16(unicode.BigEndian, unicode.UseBOM, text), rows: "(1,é😀\ufffd)"},
		{name: "UTF-16 unmarked", text: utf16(unicode.LittleEndian, unicode.IgnoreBOM, text), complaints: "csv.encoding"},
		{name: "half a surrogate pair", text: utf16(unicode.LittleEndian, unicode.UseBOM, "id,label\n1,") + "\x00\xd8a\x00", complaints: "line 2|encoding"},
		{name: "by option", text: "id,label\n1,caf\xe9\x80\n", options: config.CSV{Encoding: "windows-1252"}, rows: "(1,café€)"},
		{name: "mark beats option", text: "\ufeffid,label\n1,é\n", options: config.CSV{Encoding: "windows-1252"}, rows: "(1,é)"},
		{name: "no option", text: "id,label\n1,a\n2,caf\xe9\n", complaints: "line 3|csv.encoding"},
		{name: "in the header", columns: "café int", text: "caf\xe9\n1\n", complaints: "line 1|csv.encoding"},
		{name: "wrong option", text: "id,label\n1,\x81\n", options: config.CSV{Encoding: "shift_jis"}, complaints: "line 2|encoding"},
		{name: "NUL", text: "id,label\n1,a\x00\n", complaints: "column label|NUL"},
		{name: "workbook", text: "PK\x03\x04\x14\x00", complaints: "Excel"},
		{name: "text like a signature", columns: "par1 int, bzh9 int", text: "PAR1,BZh9\n1,2\n", rows: "(1,2)"},
	})
}

func TestValues(t *testing.T) {
	const numbers, dates = "i int, n numeric", "a date, b timestamp"
	trySamples(t, []sample{
		{
			name: "null words", columns: "i int, t text, j jsonb, r region, c cidr",
			text: "i,t,j,r,c\nNULL,NULL,NULL,NA,NA\nn/a,\\N,null,N/A,\"\"\n", rows: `(,NULL,,NA,) (,"\\N",null,,)`,
		},
		{name: "null word in NOT NULL", columns: "i int not null", text: "i\nNA\n", complaints: "NOT NULL"},
		{name: "nulls by option", text: "id,label\n-,x\n\"-\",\"-\"\n1,-\n", options: config.CSV{Nulls: []string{"-"}}, rows: "(,x) (,-) (1,)"},
		{name: "decimal commas", columns: numbers, text: "i;n\n1.000; 1.234 \n2;12,5\n", rows: "(1000,1234) (2,12.5)"},
		{name: "thousands commas", columns: numbers, text: "i,n\n\"1,000\",\"4,200\"\n2,12.5\n", rows: "(1000,4200) (2,12.5)"},
		{name: "an integer settles", columns: numbers, text: "i,n\n\"1,200\",\"4,200\"\n", rows: "(1200,4200)"},
		{name: "fraction by default", columns: numbers, text: "i;n\n1;1.234\n", rows: "(1,1.234)"},
		{name: "ambiguous comma", columns: numbers, text: "i;n\n1;4,200\n2;1,100\n", complaints: "line 2|column n|4,200|1,100|csv.decimal"},
		{name: "ambiguous integer", columns: numbers, text: "i;n\n1.000;1\n", complaints: "column i|1.000|csv.decimal"},
		{name: "marks disagree", columns: numbers, text: "i;n\n1;1.5\n2;2,5\n", complaints: "line 2|line 3|csv.decimal"},
		{name: "mark by option", columns: numbers, text: "i;n\n1;4,200\n2;1.5\n", options: config.CSV{Decimal: ","}, rows: "(1,4.200)", complaints: "line 3"},
		{name: "a short row shows nothing", columns: numbers, text: "i;n\n1;1.234\n2,5\n", rows: "(1,1.234)", complaints: "line 3"},
		{name: "settled by a column left out", columns: "a date, n numeric", text: "a;n;x;y\n03/04/2026;1.200;12,5;25/04/2026\n", rows: "(2026-04-03,1200)"},
		{name: "a note settles nothing", columns: numbers, text: "i;n;x\n1;1.200;2,5\n2;3;see above\n", rows: "(1,1.200) (2,3)"},
		{name: "a list settles nothing", columns: numbers, text: "i,n,x\n1,1.200,\"2,5\"\n", rows: "(1,1.200)"},
		{name: "money", columns: "m money", text: "m\n\"-$1,234.50\"\n", rows: `("-$1,234.50")`},
		{name: "money with a comma", columns: "i int, m money", text: "i;m\n1;12,50\n", rows: "(1,$12.50)"},
		{name: "rounded key", columns: "k text, t text", text: "k;t\n4,00638E+12;x\nx;4.00638E+12\n", rows: "(x,4.00638E+12)", complaints: "line 2|rounded"},
		{name: "settled by another column", columns: dates, text: "a,b\n03/04/2026,4/25/26 2:05 PM\n", rows: `(2026-03-04,"2026-04-25 14:05:00")`},
		{name: "settled by the day", columns: "a date, d date", text: "a,d\n07/09/2026,06/09/2026\n", rows: "(2026-09-07,2026-09-06)"},
		{name: "ambiguous date", columns: dates, text: "a,b\n03/04/2026,\n", complaints: "line 2|column a|03/04/2026|csv.date_order"},
		{name: "dates disagree", columns: dates, text: "a,b\n13/04/2026,\n04/13/2026,\n", complaints: "line 2|line 3|csv.date_order"},
		{name: "order by option", columns: dates, text: "a,b\n03/04/2026,\n", options: config.CSV{DateOrder: "mdy"}, rows: "(2026-03-04,)"},
		{name: "no such date", columns: dates, text: "a,b\n30.02.2026,\n", complaints: "30.02.2026|no such date"},
		{name: "serial number", columns: dates, text: "a,b\n46053,\n", complaints: "46053|serial"},
		{name: "read by the server", columns: dates, text: "a,b\n20260131,Sat Jan 31 14:05:00 2026\n", rows: `(2026-01-31,"2026-01-31 14:05:00")`},
		{name: "booleans", columns: "b bool", text: "b\nWAHR\nFAUX\n True\n", rows: "(t) (f) (t)"},
		{name: "twelve hours", columns: "t time", text: "t\n12:05 am\n12:05\u202fPM\n", rows: "(00:05:00) (12:05:00)"},
	})
}

func TestMatch(t *testing.T) {
	spec := newBench(t).spec(t, "id int, label text, qty int")
	header, err := formats.Match(t.Context(), filesOf("Export\n,caption,ID\n0,a,1\n")[0], spec)
	if err != nil || !slices.Equal(header.Supplied, []string{"id"}) || !slices.Equal(header.Extra, []string{"caption"}) {
		t.Errorf("a header that matches in part: %+v, %v", header, err)
	}
	for _, text := range []string{"", "\ufeff", "\r\n \n"} {
		if _, err := formats.Match(t.Context(), filesOf(text)[0], spec); !errors.Is(err, formats.ErrEmpty) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestSummaryAndBadRows(t *testing.T) {
	b := newBench(t)
	o := b.load(t, b.spec(t, idLabel), filesOf("Title\nid,label\n1,a\n\n,\nid,label\n7\nx,b\n"))
	o.expect(t, "(1,a)", "part-0, line 7", "part-0, line 8")
	want := []string{"skipped 1 line above the header", "skipped 2 blank rows", "skipped 1 repeated header"}
	if got := o.summaries[0]; got.Rows != 3 || !slices.Equal(got.Warnings, want) {
		t.Errorf("summary: %+v", got)
	}
	if got := string(o.bad[0].Row); got != "\x00\x00\x00\x04\x00\x00\x00\x07"+pgcopy.Null {
		t.Errorf("a short row lost its key: %q", got)
	}
	o = b.load(t, b.spec(t, "k date, label text"), filesOf("k,label\n02/01/2000\n13/01/2000,a\n"))
	if got := string(o.bad[0].Row); got != "\x00\x00\x00\x04\x00\x00\x00\x01"+pgcopy.Null {
		t.Errorf("a short row lost a key that the next row settles: %q", got)
	}
}
