package data

// The rows of a pretrained model take a way of their own. The source is read as records, token_fields.go finds the fields
// to use, token_labels.go numbers the classes, token_rows.go makes rows of ids (with token_chats.go for replies and
// token_documents.go for text files), and token_batches.go pads those to the lengths that token_buckets.go chooses.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// The tasks of a pretrained model.
const (
	CausalLM       = abi.TaskCausalLM
	Classification = abi.TaskClassification
)

// Tokens is what reading needs to know of a pretrained model.
type Tokens struct {
	Task      string
	Tokenizer *tokenizer.Tokenizer
	// Stops are the ids besides the tokenizer's end-of-text id at which generation stops.
	Stops []int32
	// Render applies the chat template to {"messages": [...], "tools": ...}. Several goroutines call it. It is nil without a template.
	Render func(ctx context.Context, conversation json.RawMessage, addGenerationPrompt bool) (string, error)
	// Labels names the classes of the checkpoint's head, or is nil if it has none.
	Labels []string
	// MaxPositions is the longest row that the model takes, and Vocabulary the number of its embeddings. 0 is no limit.
	MaxPositions, Vocabulary int
}

// TextEncoding says how a run makes rows of tokens.
type TextEncoding struct {
	Task   string     `json:"task"`
	Fields TextFields `json:"fields"`
	// MaxLength is the most ids in a row, before a causal model's is divided into x and y.
	MaxLength int `json:"max_length"`
	// KeepsHead says that the classes are those of the checkpoint's head, and ByNumber that the labels count them from 0.
	KeepsHead bool `json:"keeps_head,omitempty"`
	ByNumber  bool `json:"by_number,omitempty"`
}

// maxLength returns data.max_length, or a default whose rows a CPU trains on in seconds.
func (t *Tokens) maxLength(stated job.TextRows, sampleBy string) int {
	length := 1024
	switch {
	case stated.MaxLength > 0:
		return stated.MaxLength
	case t.Task == Classification:
		length = 512
	case sampleBy == job.ByDocument:
		length = documentWindow
	}
	return max(min(length, cmp.Or(t.MaxPositions, length)), 2)
}

// documentWindow is shorter than other rows, since it cuts nothing off.
const documentWindow = 256

// loadTokens is Load for a pretrained model. The encoding is nil, or that of the run that is resumed.
func loadTokens(ctx context.Context, e *Encoding, r request) (*Set, error) {
	if err := checkTokenSettings(r); err != nil {
		return nil, err
	}
	from := r.config.Train
	records, err := r.openRecords(ctx, from)
	if err != nil {
		return nil, r.errorf(from, "training data: %w", err)
	}
	set := &Set{Encoding: e, isStored: e != nil}
	if e == nil {
		set.Encoding, err = fitTokens(records, r)
	}
	if err == nil {
		err = set.divideTokens(ctx, records, r)
	}
	if err != nil {
		return nil, r.errorf(from, "training data: %v: %w", from, err)
	}
	held := set.Test
	if r.config.Test.String() != "" && (held == nil || r.EarlyStopping) {
		r.heldBytes = int64(set.Train.Bytes())
		if held != nil {
			r.heldBytes += int64(held.Bytes())
		}
		set.Validation = held
		set.Test, err = set.Encoding.openTokenTest(ctx, r)
	}
	if err == nil && e == nil && held != nil && held == set.Test {
		err = r.Inherited.checkUnseen(set.Encoding, r)
	}
	return set, err
}

func (r request) openRecords(ctx context.Context, from job.Source) (*source.Records, error) {
	reading := source.Request{Config: r.config, NewRows: r.newRows, Predicts: r.predicts, MostBytes: r.MostBytes, Inform: r.inform}
	reading.Ranks = r.Ranks
	if r.Tokens != nil && r.Tokens.Task == Classification {
		reading.Config.TextRows.SampleBy = job.ByLine
	}
	return source.OpenRecords(ctx, from, reading.Besides(r.heldBytes))
}

// fitTokens makes the encoding of a new run.
func fitTokens(records *source.Records, r request) (*Encoding, error) {
	stated, task := r.config.TextRows, r.Tokens.Task
	if stated.SampleBy != "" && records.SampleBy == "" && r.config.Test.String() == "" {
		return nil, errors.New("data.sample_by is for a text file, such as FILE.txt; remove it")
	}
	fields, err := findFields(records, r.config, task)
	if err != nil {
		return nil, err
	}
	fields.Chat = fields.Chat && (r.Tokens.Render != nil || stated.Chat != nil)
	if stated.Chat != nil && fields.Form != Completions {
		return nil, errors.New("data.chat is for rows that have a prompt and a completion; remove it")
	}
	fields.inform(records, r.config, r.about(r.config.Train))
	text := &TextEncoding{Task: task, Fields: fields, MaxLength: r.Tokens.maxLength(stated, records.SampleBy)}
	ids := Row{DType: tensor.Int32.String(), Shape: []int{text.MaxLength}}
	x := &Column{Name: job.DefaultInput, Row: ids, Input: true, Tokens: true}
	y := &Column{Name: job.DefaultTarget, Row: ids, Target: true, Tokens: true, Labels: ClassNumbers}
	e := &Encoding{Version: tokensVersion, Columns: []*Column{x, y}, Text: text}
	e.fitHeldOut(nil, r)
	if task == CausalLM {
		return e, nil
	}
	y.Tokens = false
	y.Shape = []int{}
	return e, e.fitTextClasses(records, r)
}

// divideTokens sets the training split and, with a validation_split, the test split.
func (s *Set) divideTokens(ctx context.Context, records *source.Records, r request) error {
	r.training = true
	all, err := s.Encoding.tokenize(ctx, records, r.config.Train, r)
	if err != nil {
		return err
	}
	s.Train = all
	if y := s.Encoding.Columns[1]; !y.Tokens && !s.isStored {
		y.ClassCounts = y.countLabels(share.ElementsOf(all.tokens.classes(), nil))
	}
	if s.Encoding.HeldOut == nil {
		return nil
	}
	kept, held, err := all.tokens.divide(s.Encoding.HeldOut.Share)
	if err != nil {
		return err
	}
	held.sortByLength()
	s.Train = &Split{Name: all.Name, tokens: kept}
	s.Test = &Split{Name: all.Name, tokens: held}
	r.inform("%s: training on %d rows, and holding out %d", all.Name, s.Train.Rows(), s.Test.Rows())
	return nil
}

// openTokenTest returns the rows of data.test.
func (e *Encoding) openTokenTest(ctx context.Context, r request) (*Split, error) {
	split, err := e.openTokens(ctx, r.config.Test, r)
	if err != nil {
		return nil, r.errorf(r.config.Test, "test data: %w", err)
	}
	return split, nil
}

// openTokens makes a split of rows to evaluate or to predict.
func (e *Encoding) openTokens(ctx context.Context, from job.Source, r request) (*Split, error) {
	if err := e.checkTokens(r.Tokens); err != nil {
		return nil, err
	}
	switch {
	case r.newRows && r.Split != "":
		return nil, fmt.Errorf("%v is not divided into splits; leave out --split", from)
	case r.predicts && e.Text.Task == CausalLM:
		return nil, errors.New("this model writes text, so it has no predictions for a file; use `trainhost generate`")
	}
	records, err := r.openRecords(ctx, from)
	if err != nil {
		return nil, err
	}
	kept, err := keptFields(records, r.Keep)
	if err != nil {
		return nil, job.Position{Origin: "--keep"}.Errorf("%v: %w", from, err)
	}
	split, err := e.tokenize(ctx, records, from, r)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", from, err)
	}
	split.Kept = kept
	if kept != nil {
		split.tokens.keptBytes = int(records.Bytes())
	}
	if !r.predicts {
		split.tokens.sortByLength()
	}
	return split, nil
}

// keptFields is keptColumns for records.
func keptFields(records *source.Records, names []string) (kept []table.Written, err error) {
	for _, name := range names {
		field, err := fieldOf(records, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(kept, func(other table.Written) bool { return other.Name == field.Name }) {
			kept = append(kept, records.Written(field))
		}
	}
	return kept, nil
}

// checkTokens refuses to read for another kind of model than the encoding's.
func (e *Encoding) checkTokens(t *Tokens) error {
	switch {
	case e.Text == nil && t != nil:
		return errors.New("the run was not trained on the tokens of a pretrained model; start a new run")
	case e.Text != nil && t == nil:
		return errors.New("the run was trained on the tokens of a pretrained model, and its job has no `pretrained` section; " +
			"put that back")
	case e.Text != nil && t.Task != e.Text.Task:
		return fmt.Errorf("the run was trained for the task %s, and its job has %.40s; start a new run", e.Text.Task, t.Task)
	}
	return nil
}

// checkTokenSettings refuses what would have no effect on rows of tokens.
func checkTokenSettings(r request) error {
	config, t, text := r.config, r.config.Table, r.config.TextRows
	isCausal := r.Tokens.Task == CausalLM
	var unused []string
	for key, isUnused := range map[string]bool{
		"scale": config.Scale != 1 && config.Scale != 0, "standardize": config.Standardize != nil,
		"standardize_labels": config.StandardizeLabels, "columns": config.Columns != nil,
		"resize": config.Resize != nil, "channels": config.Channels != 0, "augment": config.Augment != job.Augment{},
		"window": config.Window != 0, "stride": config.Stride != 0,
		"decimal": t.Decimal != "", "date_order": t.DateOrder != "", "sheet": t.Sheet != "", "missing": t.Missing == job.FillMissing,
		"drop_columns": len(t.DropColumns) > 0, "text_columns": len(t.TextColumns) > 0,
		"label": isCausal && len(t.Label) > 0, "match_case": isCausal && config.MatchCase != nil,
		"prompt": !isCausal && len(text.Prompt) > 0, "completion": !isCausal && text.Completion != "",
		"messages": !isCausal && text.Messages != "", "chat": !isCausal && text.Chat != nil, "sample_by": !isCausal && text.SampleBy != "",
	} {
		if isUnused {
			unused = append(unused, "data."+key)
		}
	}
	slices.Sort(unused)
	switch {
	case !isCausal && r.Tokens.Task != Classification:
		return fmt.Errorf("the task is %s or %s, not %.40q", CausalLM, Classification, r.Tokens.Task)
	case unused != nil:
		return config.Train.Pos.Errorf("%s: this does not apply to a pretrained model's rows under the task %s; remove it",
			strings.Join(unused, ", "), r.Tokens.Task)
	case r.Tokens.MaxPositions > 0 && text.MaxLength > r.Tokens.MaxPositions:
		return text.MaxLengthPos.Errorf("data.max_length is %d, and the model takes at most %d tokens; lower it",
			text.MaxLength, r.Tokens.MaxPositions)
	}
	for _, need := range r.Needs {
		isInput := need.Name == job.DefaultInput && !need.Target
		isTarget := need.Name == job.DefaultTarget && !need.Input
		if need.Weight || (!isInput && !isTarget) {
			return need.Pos.Errorf("a pretrained model's rows have only the input x and the target y; "+
				"take out this use of %.80q", need.Name)
		}
	}
	return nil
}

// refuseTokenKeys is for a job that has no pretrained model.
func refuseTokenKeys(config job.Data) error {
	keys := config.TextRows.Keys()
	if keys == nil {
		return nil
	}
	return config.Train.Pos.Errorf("data.%s: this is for the tokenizer of a pretrained model; remove it, or give one with --pretrained",
		strings.Join(keys, ", data."))
}

// checkText is check for an encoding of tokens.
func (e *Encoding) checkText() error {
	hasTokens := slices.ContainsFunc(e.Columns, func(c *Column) bool { return c.Tokens })
	if e.Text == nil && !hasTokens && e.Version == encodingVersion {
		return nil
	}
	if e.Text == nil || e.Version != tokensVersion || e.Table != nil || e.FirstVersion != 0 ||
		!slices.Equal(namesOf(e.Columns), []string{job.DefaultInput, job.DefaultTarget}) {
		return errors.New("its version, its text and its columns do not go together")
	}
	text, x, y := e.Text, e.Columns[0], e.Columns[1]
	hasIDs := func(c *Column) bool { return c.Tokens && c.isInteger() && slices.Equal(c.Shape, []int{text.MaxLength}) }
	hasClasses := !y.Tokens && y.isInteger() && len(y.Shape) == 0 && len(y.Classes) > 0
	switch {
	case text.MaxLength < 2 || text.MaxLength > job.MostTokens || !hasIDs(x) || !x.Input || !y.Target || y.Input:
		return errors.New("x is not rows of max_length tokens")
	case !text.Fields.isValid():
		return errors.New("its fields are not those of its form")
	case text.Task == CausalLM && hasIDs(y) && text.Fields.Form != LabelledText:
	case text.Task == Classification && hasClasses && text.Fields.Form == LabelledText:
	default:
		return errors.New("y is not what its task needs")
	}
	return nil
}
