package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

const script = "testdata/against_transformers.py"

func loadFolder(t testing.TB, dir string) *tokenizer.Tokenizer {
	t.Helper()
	files, err := tokenizer.Read(func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, name)) })
	tooltest.Check(t, err)
	return tokenizertest.Load(t, files)
}

// realFolders are the models that TRAINHOST_TEST_TOKENIZERS lists, like PATH.
func realFolders() []string { return filepath.SplitList(os.Getenv("TRAINHOST_TEST_TOKENIZERS")) }

func TestStylesAgainstTransformers(t *testing.T) {
	python, dir := tooltest.NeedTorch(t), t.TempDir()
	folders := realFolders()
	for _, files := range []map[string][]byte{tokenizertest.ByteLevel(), tokenizertest.ByteFallback(), tokenizertest.WordPiece()} {
		folders = append(folders, t.TempDir())
		tokenizertest.Write(t, folders[len(folders)-1], files)
	}
	python.Run(t, script, append([]string{dir, "400"}, folders...)...)
	styles, err := os.ReadDir(dir)
	if err != nil || len(styles) < 50 {
		t.Fatalf("the script wrote %d styles (%v)", len(styles), err)
	}
	for _, style := range styles {
		t.Run(style.Name(), func(t *testing.T) { compareStyle(t, filepath.Join(dir, style.Name())) })
	}
}

func compareStyle(t *testing.T, dir string) {
	var want struct {
		Size    int
		Special map[string]any
		Cases   []struct {
			Text, Pair, Decoded    string
			Length                 int
			IDs, Cut, Types, Noise []int32
		}
	}
	data, err := os.ReadFile(filepath.Join(dir, "want.json"))
	tooltest.Check(t, err)
	tooltest.Check(t, json.Unmarshal(data, &want))
	tk := loadFolder(t, dir)
	_, variables := tk.ChatTemplate()
	gotSpecial, _ := json.Marshal(variables)
	wantSpecial, _ := json.Marshal(want.Special)
	if len(want.Cases) == 0 || tk.Size() != want.Size || !bytes.Equal(gotSpecial, wantSpecial) {
		t.Errorf("got %d tokens and %v, want %d and %v", tk.Size(), variables, want.Size, want.Special)
	}
	for _, c := range want.Cases {
		ids, err := tk.Encode(c.Text)
		if err != nil || !slices.Equal(ids, c.IDs) {
			t.Fatalf("%+q became (%v)\n%s\nwant\n%s", c.Text, err, spelled(tk, ids), spelled(tk, c.IDs))
		}
		cut, err := tk.EncodeCut(c.Text, c.Pair, c.Length)
		if err != nil || !slices.Equal(cut.IDs, c.Cut) || !slices.Equal(cut.TypeIDs, c.Types) {
			t.Fatalf("%q and %q in %d tokens became %v (%v), want %v %v", c.Text, c.Pair, c.Length, cut, err, c.Cut, c.Types)
		}
		if got := tk.Decode(c.Noise); got != c.Decoded {
			t.Fatalf("%s was decoded as\n%q, want\n%q", spelled(tk, c.Noise), got, c.Decoded)
		}
	}
}

func TestEveryCharacterAgainstTransformers(t *testing.T) {
	python, dir := tooltest.NeedTorch(t), t.TempDir()
	python.Run(t, script, dir, "0")
	data, err := os.ReadFile(filepath.Join(dir, "characters.jsonl"))
	if err != nil || len(data) == 0 {
		t.Fatal("the script wrote no cases: ", err)
	}
	for line := range bytes.Lines(data) {
		var c struct{ Text, Want string }
		tooltest.Check(t, json.Unmarshal(line, &c))
		words, err := tokenizer.RunSteps(line, c.Text)
		tooltest.Check(t, err)
		got, want := []rune(strings.Join(words, "\uffff")), []rune(c.Want)
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		if same < max(len(got), len(want)) {
			from := max(same-3, 0)
			t.Errorf("%.120s: got %+.8q, want %+.8q", line, string(got[from:]), string(want[from:]))
		}
	}
}
