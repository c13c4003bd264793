package formats_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/source"
)

func TestDescribe(t *testing.T) {
	b := newBench(t)
	for _, c := range []struct {
		name, text string
		options    config.CSV
		folders    []source.Folder
		want       string
	}{
		{
			name: "every type",
			text: "Id,Price,OK,On,At,Seen,Clock,Ref,Doc\n" +
				"1,1.50,TRUE,2026-09-06,2026-09-06 10:00,2026-09-06T23:00:00-02:00,10:00:00,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,[1]\n" +
				"NA,2,false,6 Sep 2026,2026-09-07,,1:00:00 PM,,{}\n",
			want: "Id bigint, Price numeric, OK boolean, On date 2026-09-06, At timestamp, Seen timestamptz 2026-09-07, Clock time, Ref uuid, Doc jsonb",
		},
		{
			name: "what only looks like a number or a date",
			text: "zip,phone,mobile,code,version,country,none,nan,hash\n" +
				"12345,+4912,555 123 456,12e3,1.2.10,NO,,Nan,0123456789abcdef0123456789abcdef\n01234,4913,555 123 457,1,1.2.11,NO,NA,Nan,\n",
			want: "zip text, phone text, mobile text, code text, version text, country text, none text, nan text, hash text",
		},
		{name: "long numbers", text: "a,b,c\n99999999999999999999,1e-7,20260906\n1,NaN,20260906\n", want: "a numeric, b numeric, c bigint 2026-09-06"},
		{name: "the last line counts", text: "a,b\n" + strings.Repeat("1,1\n", 200_000) + "1.5,x\n", want: "a numeric, b text"},
		{
			name: "a spreadsheet", text: "Umsatz, Januar;;\nStand;2026;\n\nTag;Menge;Preis\n03/04/2026;1.000;12,5\n25/04/2026;2;1 234,50\n",
			want: "Tag date, Menge numeric, Preis numeric",
		},
		{name: "a title as wide as the rows", text: "Export, daily\n\nid,label\n1,a\n", want: "id bigint, label text"},
		{name: "group names", text: "Who,,What,\na,b,c,e\nx,y,z,w\n", want: "a text, b text, c text, e text"},
		{name: "an index", text: ",a,b\nx,y,z\nu,v,w\n", want: "a text, b text"},
		{name: "years as names", text: "land,2025,2026\nx,1,2\n", want: "land text, 2025 bigint, 2026 bigint"},
		{name: "ambiguous", text: "a;b\n06/09/2026;4,200\n", want: "a text 2026-09-06 2026-06-09 csv.date_order, b text csv.decimal"},
		{
			name: "settled by options", text: "a;b\n06/09/2026;4,200\n", options: config.CSV{DateOrder: "dmy", Decimal: ","},
			want: "a date 2026-09-06, b numeric",
		},
		{name: "marks disagree", text: "a;b\n1.5;2,5\n", want: "a numeric, b text csv.decimal"},
		{name: "lists", text: "a,b,c\n\"1,2\",1.5,\"1,234.5\"\n3,2,3\n", want: "a text csv.decimal, b numeric, c numeric"},
		{name: "decimal commas beyond doubt", text: "a,b\n\"1,2\",\"1.234,5\"\n", want: "a numeric, b numeric"},
		{name: "decimal commas by option", text: "a,b\n\"1,2\",x\n", options: config.CSV{Decimal: ","}, want: "a numeric, b text"},
		{
			name: "a repeated key", options: config.CSV{Delimiter: "|"}, want: "a text, b jsonb",
			text: "a|b\n" + `[{"k":1,"k":2}]|{"z":"\":\u003a","k":{"k":1}}` + "\n",
		},
		{name: "no header", text: "1|a\n2|b\n", options: config.CSV{NoHeader: true}, want: "column_1 bigint, column_2 text"},
		{
			name: "folders", text: "a\n1\n", folders: []source.Folder{{Name: "dt", Value: "2026-09-06"}, {Name: "A", Value: "x"}},
			want: "a bigint, dt date 2026-09-06",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := filesOf(c.text)
			files[0].Folders = c.folders
			columns, err := formats.Describe(t.Context(), files[0], c.options)
			if err != nil {
				t.Fatal(err)
			}
			var got, definitions []string
			for _, column := range columns {
				words := fmt.Sprint(column.Name, " ", column.Type, " ", strings.Trim(fmt.Sprint(column.Days), "[]"), " ", column.Needs)
				got = append(got, strings.Join(strings.Fields(words), " "))
				definitions = append(definitions, pgx.Identifier{column.Name}.Sanitize()+" "+column.Type)
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("got  %s\nwant %s", strings.Join(got, ", "), c.want)
			}
			spec := b.spec(t, strings.Join(definitions, ","))
			spec.CSV = c.options
			if o := b.load(t, spec, files); o.complaints != "" || o.rows == "" || len(o.summaries[0].Supplied) != len(columns) {
				t.Errorf("the proposal does not load: %s", o.complaints)
			}
		})
	}
}
