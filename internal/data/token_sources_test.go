package data

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
)

func TestEveryFormatGivesTheTokenizerTheExactText(t *testing.T) {
	type row struct {
		ID   int    `json:"id"   parquet:"id"`
		Text string `json:"text" parquet:"text,dict"`
	}
	var rows []row
	var want []string
	cells := [][]string{{"id", "text"}}
	for i, text := range []string{"  two spaces ", "NA", "007", "1.50", "a\n\nb\tc\n", `"q" , "r"; s`, "# null", " ", `{"a": [\`} {
		rows = append(rows, row{i, text})
		cells = append(cells, []string{fmt.Sprint(i), text})
		want = append(want, text+"$")
	}
	separated := func(separator rune) string {
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = separator
		_ = w.WriteAll(cells)
		return text.String()
	}
	array, _ := json.MarshalIndent(rows, "", "  ")
	objects := lines(len(rows), func(i int) string {
		object, _ := json.Marshal(rows[i])
		return string(object)
	})
	for name, content := range map[string]string{
		"a.jsonl": objects, "a.jsonl.gz": string(gzipped([]byte(objects))), "lines.json": objects, "array.json": "\ufeff" + string(array),
		"a.csv": separated(','), "a.tsv": separated('\t'), "a.parquet": string(asParquet(t, rows)),
		"excel.csv": "\ufeffMy texts;\r\n\r\n" + strings.ReplaceAll(separated(';'), "\n", "\r\n") + ";\r\n",
	} {
		j := causalJob(t, name, content)
		got := j.spell(j.load().Train)
		for i := range got {
			got[i] = strings.NewReplacer("«", "", "»", "").Replace(got[i])
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
	}
}

func TestTablesOfTextAsPeopleWriteThem(t *testing.T) {
	causalJob(t, "a.tsv", "text\tid\n\"b\" c\t1\n\"d\t2\n").expectRows(`"«b" c$»`, `"«d$»`)
	causalJob(t, "a.csv", "id, text\n1, \"b, c\"\n2, 5\" d\n").expectRows("b«, c$»", `5«" d$»`)
	causalJob(t, "a.csv", "text\nb; c\nd\ne f\n").expectRows("b«; c$»", "d«$»", "e« f$»")
	causalJob(t, "a.csv", "#,poem\n1,b c\n").expectRows("b« c$»")
	classifierJob(t, "a.csv", ",line,mood\n0,b c,sad\n1,d e,glad\n").expectRows("[CLS] b c [SEP] 1", "[CLS] d e [SEP] 0")
	j := causalJob(t, "a.csv", "1,b c\n2,d e\n")
	j.Table.Header = new(false)
	j.expectRows("b« c$»", "d« e$»")
	for _, c := range []struct{ name, content, want string }{
		{"a.csv", "id,text\n1,b\n2,c, d\n3,e\n", "a.csv: line 3 has 3 fields, and the table has 2"},
		{"a.csv", "id,text\n1,\"b\n2,c\n", "a.csv: line 2: a quoted field does not end"},
		{"a.csv", "text,text\nb,c\n", `the name "text" twice`},
		{"a.csv", "id,text\n1,b\nid,text\n", "line 3 repeats the header"},
		{"a.tsv", "ham\tb c\nspam\td e\nham\tf g\n", `its first line has "ham", so it may be a row`},
		{"a.csv", "the cat sat on a mat\nb c\n", "set data.header to false if it is"},
		{"a.json", `[{"role": "user", "content": "b"}]`, "each of its rows is one message"},
		{"a.csv", "id,text\n", "it has no rows"},
		{"a.jsonl", `{"text": "b", "text": "c"}`, `line 1 has the key "text" twice`},
		{"a.jsonl", `{"text": ["b"]}`, `line 1, field "text": this is a list`},
		{"a.json", "[{\"text\": \"b\"},\n{\"text\": {}}]", `item 2 (line 2), field "text": this is a list`},
		{"a.json", `[{"text": "b"}, {"text": "c"}`, "cut short"},
		{"a.json", `[{"text": "b"} {"text": "c"}]`, "a comma or a ] belongs after item 1"},
		{"a.json", `[{"text": "b"}] [{"text": "c"}]`, "goes on after the end of the array"},
		{"a.json", `[{"text": b}]`, "item 1 (line 1) is not valid JSON"},
		{"a.json", `["b"]`, "item 1 (line 1) is no JSON object"},
		{"a.json", `[]`, "it has no rows"},
		{"a.txt", "\n \n", "it has no rows"},
	} {
		causalJob(t, c.name, c.content).expectError(c.want)
	}
}

func TestChatsFromParquetAndCSV(t *testing.T) {
	type message struct {
		Role    string `parquet:"role"`
		Content string `parquet:"content"`
	}
	type row struct {
		Image    []byte    `parquet:"image"`
		Messages []message `parquet:"messages,list"`
	}
	const want = "u\nb$\na\n«c$»"
	part := asParquet(t, []row{{[]byte{255}, []message{{"user", "b"}, {"assistant", "c"}}}})
	j := causalJob(t, "a.parquet", string(part))
	j.expectRows(want)
	j.Train = directory(t, map[string][]byte{"part-0.parquet": part, "part-1.parquet": part})
	j.expectRows(want, want)
	j.Train = directory(t, map[string][]byte{"a.parquet": part, "b.parquet": asParquet(t, []row{{nil, []message{{"cat", "b"}}}})})
	j.expectError(`row 0 (counted from 0) of b.parquet, field "messages": message 1 has the role "cat"`)
	j.TextRows.Text = "image"
	j.expectError(`the field "image" holds bytes`)

	type withTools struct {
		Messages []message `parquet:"messages,list"`
		Tools    []byte    `parquet:"tools"`
	}
	part = asParquet(t, []withTools{{[]message{{"user", "b"}, {"assistant", "c"}}, []byte{255}}})
	causalJob(t, "a.parquet", string(part)).expectError(`the field "tools" holds bytes`)

	cell := `"[{""role"": ""user"", ""content"": ""b""}, {""role"": ""assistant"", ""content"": ""c""}]"`
	causalJob(t, "a.csv", "messages\n"+cell+"\n").expectRows(want)
}

func TestATextFileLosesNoText(t *testing.T) {
	j := causalJob(t, "a.txt", "01\r\n234567\r\n\r\n 8\r\n")
	j.TextRows.MaxLength = 6
	j.expectRows("0«1\n234»", "4«567\n\n»", "\n« 8\n$»")
	j.TextRows.SampleBy = job.ByParagraph
	j.expectRows("0«1\n234»", "4«567$»", " «8$»")
	j.TextRows.SampleBy = job.ByLine
	j.expectRows("0«1$»", "2«34567»", "7«$»", " «8$»")

	// Its pieces are tokenized apart.
	for _, text := range []string{strings.Repeat("the cat  sat.\n\n", 6000), strings.Repeat("東京", 12000)} {
		j := newTextJob(t, CausalLM, tokenizertest.ByteFallback(), "a.txt", text)
		got := []int32{tokenizertest.BOS}
		for _, row := range j.load().Train.tokens.rows {
			got = append(got, row.ids[1:]...)
		}
		want, _ := j.Tokens.Tokenizer.Encode(text + "</s>")
		if !slices.Equal(got, want) {
			t.Errorf("the windows of %.10q have %d ids, which are not the text's %d", text, len(got), len(want))
		}
	}
}
