package data

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
)

// textJob is a pretrained model's data, with the notices that reading it gives.
type textJob struct {
	t *testing.T
	job.Data
	Options
	notices []string
}

func newTextJob(t *testing.T, task string, tokenizer map[string][]byte, name, content string) *textJob {
	j := &textJob{t: t, Data: written(t, name, content)}
	j.Shuffle = false
	j.Tokens = &Tokens{Task: task, Tokenizer: tokenizertest.Load(t, tokenizer), MaxPositions: 200, Vocabulary: tokenizertest.Size}
	j.Inform = func(format string, args ...any) { j.notices = append(j.notices, fmt.Sprintf(format, args...)) }
	return j
}

func causalJob(t *testing.T, name, content string) *textJob {
	j := newTextJob(t, CausalLM, tokenizertest.ByteLevel(), name, content)
	j.Tokens.Render = chatFormat{end: "<|endoftext|>"}.render
	return j
}

func classifierJob(t *testing.T, name, content string, head ...string) *textJob {
	j := newTextJob(t, Classification, tokenizertest.WordPiece(), name, content)
	j.Tokens.Labels = head
	return j
}

func (j *textJob) load() *Set {
	j.t.Helper()
	set, err := Load(j.t.Context(), j.Data, j.Options)
	if err != nil {
		j.t.Fatal(err)
	}
	return set
}

func (j *textJob) expectError(want string) {
	j.t.Helper()
	_, err := Load(j.t.Context(), j.Data, j.Options)
	expectErrorWith(j.t, err, want)
}

func expectErrorWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func (j *textJob) expectNotice(want string) {
	j.t.Helper()
	if !strings.Contains(strings.Join(j.notices, "\n"), want) {
		j.t.Errorf("the notices are %q, want %s", j.notices, want)
	}
}

// spell returns each row of a split as its batch has it. A causal model's has «» around the tokens that count, and
// a classifier's ends with its class.
func (j *textJob) spell(split *Split) (rows []string) {
	b := whole(split)
	x, y := b.Column("x"), b.Column("y")
	time := x.Values.Shape[1]
	for row := range b.Rows {
		var text strings.Builder
		for i := row * time; i < (row+1)*time; i++ {
			if x.Mask.Data[i] == 0 && x.Values.At(i) != 0 {
				j.t.Errorf("row %d is padded with %v", row, x.Values.At(i))
			}
			isTarget := i > row*time && y != nil && y.Mask != nil && y.Mask.Data[i-1] != 0
			if x.Mask.Data[i] != 0 && !isTarget {
				text.WriteString(j.spellToken(x.Values, i))
			} else if x.Mask.Data[i] != 0 && x.Values.At(i) != y.Values.At(i-1) {
				j.t.Errorf("in row %d, y is not the next x", row)
			}
			if y != nil && y.Mask != nil && y.Mask.Data[i] != 0 {
				text.WriteString("«" + j.spellToken(y.Values, i) + "»")
			}
		}
		if y != nil && y.Mask == nil {
			fmt.Fprint(&text, y.Values.At(row))
		}
		rows = append(rows, strings.ReplaceAll(text.String(), "»«", ""))
	}
	return rows
}

func (j *textJob) spellToken(ids *tensor.Tensor, i int) string {
	token := j.Tokens.Tokenizer.Token(int32(ids.At(i)))
	if j.Tokens.Task == Classification {
		return token + " "
	}
	return strings.NewReplacer("Ġ", " ", "Ċ", "\n", "ĉ", "\t", "▁", " ", "<0x0A>", "\n", "<|endoftext|>", "$").Replace(token)
}

func (j *textJob) expectSplit(split *Split, want ...string) {
	j.t.Helper()
	if got := j.spell(split); !slices.Equal(got, want) {
		j.t.Errorf("%s:\n got %q\nwant %q", split.Name, got, want)
	}
}

func (j *textJob) expectRows(want ...string) {
	j.t.Helper()
	j.expectSplit(j.load().Train, want...)
}

func TestATextIsItsIDsAndTheEndCutAtMaxLength(t *testing.T) {
	j := causalJob(t, "a.jsonl", `{"text": "abc"}
		{"text": "abcd"}
		{"text": ""}
		{"text": null}
		{"text": 1.50}`)
	j.TextRows.MaxLength = 4
	j.expectRows("a«bc$»", "a«bcd»", "$", "1«.50»")
	j.expectNotice("2 rows of 5 cut at data.max_length (4 tokens), first at line 2")
	j.expectNotice(`1 row of 5 with no text in "text": left out, first at line 4`)
	j.Shuffle = true
	j.expectRows("a«bc$»", "a«bcd»", "1«.50»")
	j.Table.Missing = job.RefuseMissing
	j.expectError("line 3 has no text")

	newTextJob(t, CausalLM, tokenizertest.ByteFallback(), "a.jsonl", `{"text": "the cat"}`).expectRows("<s>« the cat</s>»")
}

func TestOnlyACompletionCountsAndItsPromptKeepsItsOwnTokens(t *testing.T) {
	// In the whole text, the prompt's last space would be part of " the", and its "th" too.
	content := `{"prompt": "a ", "completion": "the"}` + "\n" + `{"prompt": "a th", "completion": "e"}` + "\n" +
		`{"prompt": "a", "completion": " the"}` + "\n" + `{"prompt": "0123456789", "completion": "b"}`
	for want, tokenizer := range map[[3]string]map[string][]byte{
		{"a «the$»", "a th«e$»", "a« the$»"}:                      tokenizertest.ByteLevel(),
		{"<s> a «the</s>»", "<s> a th«e</s>»", "<s> a« the</s>»"}: tokenizertest.ByteFallback(),
	} {
		j := newTextJob(t, CausalLM, tokenizer, "a.jsonl", content)
		j.TextRows.MaxLength = 10
		j.expectRows(want[:]...)
		j.expectNotice("1 row of 4 with no reply within data.max_length (10 tokens): left out, first at line 4")
		for i, prompt := range []string{"a ", "a th", "a"} {
			ids, _ := j.Tokens.Tokenizer.Encode(prompt)
			row := j.load().Train.tokens.rows[i]
			if got := row.ids[:slices.Index(row.counts, true)]; !slices.Equal(got, ids) {
				t.Errorf("the prompt %q has the ids %v, want %v", prompt, got, ids)
			}
		}
	}
	j := causalJob(t, "a.jsonl", `{"prompt": "0123", "completion": "b"}`)
	j.TextRows.MaxLength = 4
	j.expectError("no row is left: 1 of 1 has no reply within data.max_length (4 tokens); raise that")
}

func TestFieldsAreFoundByTheirNamesOrRefused(t *testing.T) {
	const chat = `[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]`
	for _, c := range []struct{ task, row, want string }{
		{"", `{"id": "r1", "Text": "a"}`, `text (data.text: "Text")`},
		{"", `{"id": "r1", "year": 1999, "poem": "a b"}`, `text (data.text: "poem")`},
		{"", `{"text": "a", "label": 1}`, `labelled text (data.text: "text", data.label: "label")`},
		{"", `{"user": "u1", "review": "a b", "sentiment": "bad"}`, `labelled text (data.text: "review", data.label: "sentiment")`},
		{CausalLM, `{"review": "a b", "label": "bad"}`, `text (data.text: "review")`},
		{Classification, `{"idx": 0, "sentence": "a b", "stars": 3}`, `labelled text (data.text: "sentence", data.label: "stars")`},
		{"", `{"prompt": "a", "messages": ` + chat + `, "category": "c"}`, `chats (data.messages: "messages")`},
		{"", `{"prompt": "a", "response": "b"}`, `prompts and completions (data.prompt: "prompt", data.completion: "response")`},
		{"", `{"instruction": "a", "input": "", "output": "b"}`, `["instruction", "input"], data.completion: "output", data.chat: true`},
		{"", `{"text": "a", "messages": ` + chat + `}`, `with the fields "text", "messages", its rows may be chats`},
		{"", `{"question": "a b", "answer": "c"}`, `which of its fields ("question", "answer") to train on`},
		{"", `{"source": "a b", "target": "c d"}`, `which of its fields ("source", "target") to train on`},
		{"", `{"prompt": "a b", "chosen": ` + chat + `}`, `which of its fields ("prompt", "chosen") to train on`},
		{"", `{"premise": "a b", "hypothesis": "c d", "label": 0}`, `("premise", "hypothesis", "label") is the text`},
		{Classification, `{"text": "a", "joy": 1, "fear": 0}`, `("text", "joy", "fear") is the label`},
		{Classification, `{"text": "a"}`, `no field for the label`},
	} {
		survey, err := SurveyText(t.Context(), written(t, "a.jsonl", c.row+"\n"+c.row), c.task, Options{})
		if got := fmt.Sprint(survey.Fields, err); !strings.Contains(got, c.want) || (err == nil && survey.Rows != 2) {
			t.Errorf("%s: got %s in %d rows, want %s", c.row, got, survey.Rows, c.want)
		}
	}
	j := causalJob(t, "a.jsonl", `{"q": "a", "a": "b", "text": "c", "url": "d"}`)
	j.expectRows("c«$»")
	j.expectNotice(`the rows are text (data.text: "text"); not used: "q", "a", "url"`)
	j.TextRows.Prompt = []string{"q", "text"}
	j.expectError("data.prompt and data.completion go together")
	j.TextRows.Completion = "a"
	j.expectRows("a\n\nc«b$»")
	j.TextRows.Completion = "q"
	j.expectError(`names the field "q" twice`)
	j.TextRows.Completion = "urls"
	j.expectError(`it has no field "urls"; did you mean "url"?`)
}

func TestKeysOfAnotherKindOfJobAreRefused(t *testing.T) {
	const content = `{"text": "a", "label": 0}` + "\n" + `{"text": "b", "label": 1}`
	for want, change := range map[string]func(*textJob){
		"data.scale, data.window: this does not apply": func(j *textJob) { j.Scale, j.Window = 2, 8 },
		"data.label: this does not apply":              func(j *textJob) { j.Table.Label = []string{"label"} },
		"data.chat: this does not apply": func(j *textJob) {
			j.Tokens.Task, j.TextRows.Chat = Classification, new(true)
		},
		"data.chat is for rows that have a prompt":          func(j *textJob) { j.TextRows.Chat = new(true) },
		"data.sample_by is for a text file":                 func(j *textJob) { j.TextRows.SampleBy = job.ByLine },
		"the model takes at most 200 tokens":                func(j *textJob) { j.TextRows.MaxLength = 201 },
		"data.max_length: this is for the tokenizer":        func(j *textJob) { j.Tokens, j.TextRows.MaxLength = nil, 8 },
		`take out this use of "w"`:                          func(j *textJob) { j.Needs = []Need{{Name: "w", Weight: true}} },
		`line 2, field "text": the token "b" has the id 98`: func(j *textJob) { j.Tokens.Task, j.Tokens.Vocabulary = Classification, 98 },
		"reads its rows from a .jsonl":                      func(j *textJob) { j.Train = job.Source{Name: "shapes"} },
	} {
		j := causalJob(t, "a.jsonl", content)
		change(j)
		j.expectError(want)
	}
}

func labelled(labels ...string) string {
	return lines(len(labels), func(i int) string { return fmt.Sprintf(`{"text": "%c", "label": %s}`, 'a'+i, labels[i]) })
}

func TestLabelsKeepTheHeadWhoseClassesTheyAre(t *testing.T) {
	for _, c := range []struct{ head, labels, want string }{
		{"NO MAYBE YES", `2 0 2.0`, "true [NO MAYBE YES] [2 0 2]"},
		{"NO MAYBE YES", `"yes" "no"`, "true [NO MAYBE YES] [2 0]"},
		{"NO MAYBE YES", `0 -1 2 null "NA"`, "true [NO MAYBE YES] [0 2]"},
		{"1 2 3", `1 2`, "true [1 2 3] [0 1]"},
		{"1 2 3", `0 1 2`, "true [1 2 3] [0 1 2]"},
		{"NO YES", `0 1 2`, "false [0 1 2] [0 1 2]"},
		{"NO YES", `1 -1`, "false [-1 1] [1 0]"},
		{"NO YES", `"yes" "None"`, "false [None yes] [1 0]"},
		{"", `10 2 5`, "false [2 5 10] [2 0 1]"},
		{"", `true false`, "false [false true] [1 0]"},
		{"", `0 1 0.5`, `line 3, field "label": 0.5 is a fraction`},
		{"", `0 [1]`, `line 2, field "label": this is a list`},
		{"", `1 1`, `fewer than two classes ("1")`},
	} {
		j := classifierJob(t, "a.jsonl", labelled(strings.Fields(c.labels)...), strings.Fields(c.head)...)
		set, err := Load(t.Context(), j.Data, j.Options)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(set.Encoding.Text.KeepsHead, set.Encoding.Column("y").Classes, whole(set.Train).y().Float64s())
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("the labels %s for the head %q: got %s, want %s", c.labels, c.head, got, c.want)
		}
	}
}

// stored returns an encoding as a later process has it.
func stored(t *testing.T, e *Encoding) *Encoding {
	t.Helper()
	text, _ := e.JSON()
	parsed, err := ParseEncoding(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestAClassifierEvaluatesAndPredictsOtherFiles(t *testing.T) {
	j := classifierJob(t, "a.csv", "review,label\nthe cat sat on,1\nbad,0\n", "NO", "YES")
	j.TextRows.MaxLength = 4
	j.Test = written(t, "b.jsonl", labelled("-1", `"yes"`)).Train
	set := j.load()
	j.expectSplit(set.Train, "[CLS] the cat [SEP] 1", "[CLS] bad [SEP] 0")
	j.expectSplit(set.Test, "[CLS] b [SEP] 1")
	j.expectNotice(`1 row of 2 with no label ("label" is empty, or -1): left out, first at line 1`)
	e := stored(t, set.Encoding)
	if counts := e.Column("y").ClassCounts; !slices.Equal(counts, []int{1, 1}) {
		t.Errorf("the classes have %v rows", counts)
	}
	for content, want := range map[string]string{
		labelled("-1", "-1"):           "no row is left: 2 of 2 have no label",
		labelled("1", "2"):             `line 2, field "label": "2" is not a class of the model`,
		`{"title": "a b", "label": 1}`: `it has no field "review"`,
	} {
		_, err := e.Open(t.Context(), written(t, "c.jsonl", content).Train, j.Data, j.Options)
		expectErrorWith(t, err, want)
	}

	j.Keep = []string{"id"}
	split, err := e.OpenInputs(t.Context(), written(t, "d.csv", "id,review\n007,bad\n2,\n3,good film\n,\n").Train, onlyX, j.Data, j.Options)
	if err != nil {
		t.Fatal(err)
	}
	j.expectSplit(split, "[CLS] bad [SEP] ", "[PAD] ", "[CLS] good film [SEP] ")
	if !slices.Equal(split.Blank, []int{1}) || split.Kept[0].At(0) != "007" || split.Kept[0].At(2) != "3" {
		t.Errorf("the blank rows are %v, and the first id is %s", split.Blank, split.Kept[0].At(0))
	}
	j.Keep = nil
	if split, err = e.OpenInputs(t.Context(), written(t, "e.txt", "bad\n\ngood\n").Train, onlyX, j.Data, j.Options); err != nil {
		t.Fatal(err)
	}
	j.expectSplit(split, "[CLS] bad [SEP] ", "[PAD] ", "[CLS] good [SEP] ")
}

func numberedTexts(count int) string {
	return lines(count, func(i int) string { return fmt.Sprintf(`{"text": "%d"}`, i%100) })
}

func TestHeldOutTextsFollowFromTheirContent(t *testing.T) {
	heldOf := func(rows int) []string {
		j := causalJob(t, "a.jsonl", numberedTexts(rows))
		j.ValidationSplit = 0.2
		set := j.load()
		train, held := j.spell(set.Train), j.spell(set.Test)
		if len(train)+len(held) != rows || slices.ContainsFunc(held, func(row string) bool { return slices.Contains(train, row) }) {
			t.Errorf("the splits share or lose rows: %q and %q", train, held)
		}
		test, err := stored(t, set.Encoding).OpenTest(t.Context(), j.Data, j.Options)
		if err != nil {
			t.Fatal(err)
		}
		j.expectSplit(test, held...)
		return slices.Compact(slices.Sorted(slices.Values(held)))
	}
	if once, thrice := heldOf(100), heldOf(300); len(once) < 10 || len(once) > 30 || !slices.Equal(once, thrice) {
		t.Errorf("held out %q, and of three copies %q", once, thrice)
	}
	spellings := []string{`{"messages": [{"role": "user", "content": "é"}, {"role": "assistant", "content": "%d"}]}`,
		`{"messages":[{"content":"\u00e9","role":"user"},{"from":"gpt","value":"%d"}]}`}
	j := causalJob(t, "a.jsonl", lines(60, func(i int) string { return fmt.Sprintf(spellings[i%2], i/2) }))
	j.ValidationSplit = 0.3
	if held := j.spell(j.load().Test); 2*len(slices.Compact(slices.Clone(held))) != len(held) {
		t.Errorf("the held-out chats lack some of their copies: %q", held)
	}
	j = causalJob(t, "a.jsonl", numberedTexts(50))
	j.ValidationSplit, j.EarlyStopping, j.Test = 0.2, true, written(t, "b.txt", "abc").Train
	set := j.load()
	j.expectSplit(set.Test, "a«bc$»")
	if set.Train.Rows()+set.Validation.Rows() != 50 {
		t.Errorf("%d rows train, and %d validate", set.Train.Rows(), set.Validation.Rows())
	}
}

func TestTheFingerprintOfTokensCoversWhichOnesCount(t *testing.T) {
	fingerprint := func(name, content string) string {
		text, _ := causalJob(t, name, content).load().Train.Fingerprint()
		return text
	}
	first := fingerprint("a.jsonl", `{"prompt": "01", "completion": "2"}`)
	if fingerprint("b.csv", "prompt,completion\n01,2") != first || fingerprint("a.jsonl", `{"prompt": "0", "completion": "12"}`) == first {
		t.Error("the fingerprint depends on the file, or not on the replies")
	}
}

func TestAnEncodingOfTokensIsCheckedAndNeedsItsModel(t *testing.T) {
	j := causalJob(t, "a.jsonl", numberedTexts(2))
	e := j.load().Encoding
	text, _ := e.JSON()
	for old, damaged := range map[string]string{
		`"version": 3`: `"version": 2`, `"max_length": 200`: `"max_length": 9`,
		`"causal_lm"`: `"classification"`, `"form": "text"`: `"form": "chats"`,
	} {
		_, err := ParseEncoding([]byte(strings.Replace(string(text), old, damaged, 1)))
		expectErrorWith(t, err, "damaged")
	}
	_, err := e.OpenInputs(t.Context(), j.Train, onlyX, j.Data, j.Options)
	expectErrorWith(t, err, "trainhost generate")
	_, err = e.Load(t.Context(), j.Data, Options{})
	expectErrorWith(t, err, "has no `pretrained` section")
}

func TestTokenizingStaysWithinTheMemoryLimitAndCanBeCancelled(t *testing.T) {
	j := causalJob(t, "a.jsonl", `{"text": "`+strings.Repeat("a ", 20000)+`"}`)
	j.MostBytes = 1 << 20
	j.expectError(`line 1, field "text": once unpacked, the data takes`)
	j = causalJob(t, "a.jsonl.gz", string(gzipped([]byte(strings.Repeat(`{"text": "a"}`+"\n", 100_000)))))
	j.MostBytes = 1 << 20
	j.expectError("raise --max-memory")

	j = causalJob(t, "a.jsonl", strings.Repeat(chatOf("user", "a", "assistant", "b")+"\n", 100))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	j.Tokens.Render = chatFormat{end: "<|endoftext|>", onRender: cancel}.render
	if _, err := Load(ctx, j.Data, j.Options); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
