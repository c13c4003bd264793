package csv_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/formats/csv"
	"warehouse-loader/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type row struct {
	line   int64
	flaw   csv.Flaw
	fields []string
}

const null = "NULL\x00"

// scanInChunks reads data as it would arrive in reads of size bytes.
func scanInChunks(dialect csv.Dialect, data []byte, size int) (rows []row) {
	var scanner csv.Scanner
	line := int64(1)
	for have := size; len(data) > 0; have += size {
		end := len(data)
		if have < len(data) {
			end = dialect.Cut(data[:have])
		}
		for scanner.Reset(dialect, data[:end], line); scanner.Next(); {
			r := row{line: scanner.Line, flaw: min(scanner.Flaw, csv.StrayQuote)}
			for _, field := range scanner.Fields {
				if len(field.Value) == 0 && !field.Quoted {
					r.fields = append(r.fields, null)
				} else {
					r.fields = append(r.fields, string(field.Value))
				}
			}
			rows = append(rows, r)
		}
		line += csv.CountLines(data[:end])
		data, have = data[end:], have-end
	}
	return rows
}

// randomCSV returns a file of three columns, and the line of each row.
func randomCSV(random *rand.Rand, separator, lineEnd string) (text string, lines []int64) {
	pieces := []string{"a", "plain text", " ", "é", "語", "😀", `\`, "'", ",", ";", "\t", "|", `"`, "\n", "\r", "\r\n"}
	for range 1 + random.IntN(60) {
		lines = append(lines, 1+int64(strings.Count(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")))
		var fields []string
		for range 3 {
			var value string
			for range random.IntN(5) {
				value += pieces[random.IntN(len(pieces))]
			}
			if strings.ContainsAny(value, separator+"\"\r\n") || random.IntN(4) == 0 {
				value = `"` + strings.ReplaceAll(value, `"`, `""`) + `"` + strings.Repeat(" ", random.IntN(8)/7)
			}
			fields = append(fields, value)
		}
		text += strings.Join(fields, separator) + lineEnd
	}
	if random.IntN(2) == 0 {
		text = strings.TrimSuffix(text, lineEnd)
	}
	return text, lines
}

func TestAgreesWithCopy(t *testing.T) {
	conn, ctx := pgtest.Connect(t), t.Context()
	if _, err := conn.Exec(ctx, "create temp table t (n serial, a text, b text, c text)"); err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		separator := string(",;\t|"[seed%4])
		text, lines := randomCSV(random, separator, []string{"\n", "\r\n", "\r"}[seed%3])
		statement := "copy t (a, b, c) from stdin (format csv, delimiter '" + separator + "')"
		if _, err := conn.PgConn().CopyFrom(ctx, strings.NewReader(text), statement); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		stored, _ := conn.Query(ctx, "with gone as (delete from t returning *) select array[a, b, c] from gone order by n")
		values, err := pgx.CollectRows(stored, pgx.RowTo[[]*string])
		if err != nil {
			t.Fatal(err)
		}
		want := make([]row, len(values))
		for i, fields := range values {
			want[i] = row{line: lines[i], fields: []string{null, null, null}}
			for j, field := range fields {
				if field != nil {
					want[i].fields[j] = *field
				}
			}
		}
		// Reads of one byte put a border at every offset.
		for _, size := range []int{1, 7, 2 + random.IntN(200), len(text)} {
			if got := scanInChunks(csv.Dialect{Separator: separator[0]}, []byte(text), size); !equal(got, want) {
				t.Fatalf("seed %d, reads of %d: %q\ngot  %v\nwant %v", seed, size, text, got, want)
			}
		}
	}
}

func equal(a, b []row) bool {
	return slices.EqualFunc(a, b, func(a, b row) bool { return a.line == b.line && a.flaw == b.flaw && slices.Equal(a.fields, b.fields) })
}

func TestCutFarFromTheEnd(t *testing.T) {
	text := "a,b\n\"" + strings.Repeat("x\n", 10_000)
	if got := (csv.Dialect{Separator: ','}).Cut([]byte(text)); got != 4 {
		t.Errorf("cut at %d", got)
	}
}

func TestFlaws(t *testing.T) {
	for text, want := range map[string]csv.Flaw{
		`1,5" x`: csv.Sound, `1,"a" `: csv.Sound, `1,"a\"`: csv.Sound,
		`1,"a"b`: csv.StrayQuote, `1,"a "b" c"`: csv.StrayQuote,
		`1,"a`: csv.Unclosed, "1,\"a\n2,\"b\"": csv.Unclosed,
		`1,"a\"b"`: csv.Backslashed, "1,\"a\\\"\"\n2,b": csv.Backslashed,
	} {
		var scanner csv.Scanner
		scanner.Reset(csv.Dialect{Separator: ','}, []byte(text), 1)
		if scanner.Next(); scanner.Flaw != want || want != csv.Sound && scanner.Flawed != 1 {
			t.Errorf("%q: flaw %d in field %d, want %d", text, scanner.Flaw, scanner.Flawed, want)
		}
	}
}

// FuzzScanner checks that chunk borders change nothing, and that sound rows survive being written again.
func FuzzScanner(f *testing.F) {
	for i, seed := range []string{"a,b\r\n\"c\"\"\n\",\n", "a, \"b, c\"\r1, 5\"\n", "\"a\\\"\n\\\\\",\"b\"x\"\n\"", "\"\"\n\r\r\n,"} {
		f.Add([]byte(seed), uint8(i), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, flags, size uint8) {
		if len(data) > 2000 {
			return
		}
		dialect, before := csv.Dialect{Separator: ',', Space: flags&1 != 0, Backslash: flags&2 != 0}, bytes.Clone(data)
		whole := scanInChunks(dialect, data, len(data))
		if chunked := scanInChunks(dialect, data, 1+int(size)); !equal(whole, chunked) || !bytes.Equal(data, before) {
			t.Fatalf("whole   %v\nchunked %v", whole, chunked)
		}
		for _, r := range whole {
			var written []string
			for _, field := range r.fields {
				written = append(written, fmt.Sprintf(`"%s"`, strings.ReplaceAll(field, `"`, `""`)))
			}
			text := []byte(strings.Join(written, ","))
			if again := scanInChunks(csv.Dialect{Separator: ','}, text, len(text)); !equal(again, []row{{line: 1, fields: r.fields}}) {
				t.Fatalf("%q came back as %v", r.fields, again)
			}
		}
	})
}
