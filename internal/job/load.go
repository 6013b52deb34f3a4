package job

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Load reads the job file at path and applies the overrides in order. Every error is an *Error.
func Load(path string, overrides ...Override) (*Job, error) {
	file, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return file.Parse(overrides...)
}

// File is the text of a job, which can be parsed with several sets of overrides.
type File struct {
	Path string
	Text []byte
	// IsBuiltin says that it is for ParseBuiltin.
	IsBuiltin bool
}

// Parse returns the file's job with the overrides.
func (f File) Parse(overrides ...Override) (*Job, error) {
	if f.IsBuiltin {
		return ParseBuiltin(f.Path, f.Text, overrides...)
	}
	return Parse(f.Path, f.Text, overrides...)
}

// ReadFile is the first half of Load.
func ReadFile(path string) (File, error) {
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return File{}, Position{Origin: path}.Errorf("this is a directory, not a job file; write --data before it to train on it, " +
			"or --resume --out to continue its run")
	case err == nil && dataEnding.MatchString(path):
		return File{}, Position{Origin: path}.Errorf("this is not a job file; to train on it as data, write --data before it")
	}
	text, err := files.ReadBounded(path, maxFileBytes)
	if err != nil {
		return File{}, Position{Origin: path}.Errorf("cannot read the job file: %w", files.Cause(err))
	}
	return File{Path: path, Text: text}, nil
}

var dataEnding = regexp.MustCompile(`(?i)\.(csv|tsv|npz|npy|safetensors|gz)$`)

// Parse is Load for text in memory, as if it were the file at path.
func Parse(path string, text []byte, overrides ...Override) (*Job, error) {
	root, err := parseRoot(path, text)
	if err != nil {
		return nil, err
	}
	root, switchedOff, err := applyOverrides(root, overrides)
	if err != nil {
		return nil, err
	}
	r := reader{job: &Job{Path: path, SwitchedOff: switchedOff}, path: path}
	sections := []struct {
		key  string
		read func(*node) error
	}{
		{"plugins", r.plugins}, {"pretrained", r.pretrained}, {"model", r.model}, {"method", r.method}, {"loss", r.losses},
		{"metrics", r.metrics}, {"optimizer", r.optimizer}, {"data", r.data}, {"train", r.train}, {"strategy", r.strategy},
	}
	var keys []string
	for _, section := range sections {
		keys = append(keys, section.key)
	}
	for _, e := range root.value.([]entry) {
		if !slices.Contains(keys, e.key) && !strings.HasPrefix(e.key, "x-") {
			return nil, e.pos.Errorf("a job has no key %q%s", e.key, suggest.Hint(e.key, keys))
		}
	}
	for _, section := range sections {
		n := root.get(section.key)
		if usual := r.pretrainedDefault(section.key); n.isNull() && usual != nil {
			n = nodeOf(usual, Position{Origin: path})
		}
		if n == nil {
			n = &node{pos: Position{Origin: path}}
		}
		if err := section.read(n); err != nil {
			return nil, err
		}
	}
	if d := r.job.Data; d.ValidationSplit > 0 && d.Test.String() != "" && r.job.Train.EarlyStopping == nil {
		return nil, root.get("data").get("validation_split").pos.Errorf(
			"data: without early stopping, validation_split makes the test split, and so does test; keep one, or set validation_split to 0")
	}
	r.job.meetSiblings(overrides)
	return r.job, nil
}

func parseRoot(path string, text []byte) (*node, error) {
	root, err := parseYAML(path, true, text)
	if err != nil {
		return nil, err
	}
	if _, isMap := root.value.([]entry); !isMap {
		return nil, root.pos.Errorf("a job is a map with the keys model, loss, optimizer and data, but this is %v", root)
	}
	return root, nil
}

// reader fills in a job, one top-level key a method. An absent key is a null node.
type reader struct {
	job  *Job
	path string
}

// resolve makes a path that the job file gave relative to that file.
func (r reader) resolve(path string, pos Position) string {
	if path == "" || pos.Line == 0 || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(r.path), filepath.FromSlash(path))
}

var (
	pluginSchema = schema{owner: "a plugin", options: []abi.Option{
		{Name: "path", Type: abi.TypeString, Required: true},
		{Name: "sha256", Type: abi.TypeString},
		{Name: "from", Type: abi.TypeString},
	}}
	sha256Hex = regexp.MustCompile(`^([0-9a-f]{64})?$`)
)

func (r reader) plugins(n *node) error {
	for _, item := range n.asList() {
		item = item.underKey("path")
		options, err := pluginSchema.bindMap(item, item.pos)
		if err != nil {
			return err
		}
		pos, sum := item.get("path").pos, strings.ToLower(valueOf[string](options, "sha256"))
		if !sha256Hex.MatchString(sum) {
			return item.get("sha256").pos.Errorf("a plugin's sha256 is 64 hexadecimal digits")
		}
		plugin := Plugin{Path: valueOf[string](options, "path"), SHA256: sum, From: valueOf[string](options, "from"), Pos: pos}
		if err := cmp.Or(RefuseLogin(plugin.Path), RefuseLogin(plugin.From)); err != nil {
			return pos.Errorf("%w", err)
		}
		if !plugin.IsInRegistry() {
			plugin.Path = r.resolve(plugin.Path, pos)
		}
		r.job.Plugins = append(r.job.Plugins, plugin)
	}
	return nil
}

var trainSchema = schema{owner: "train", others: []string{"init", "early_stopping"}, options: []abi.Option{
	{Name: "batch_size", Type: abi.TypeInt, Default: 32, Min: new(1.0), Max: new(1e9)},
	{Name: "epochs", Type: abi.TypeInt, Default: 1, Min: new(0.0), Max: new(1e9)},
	{Name: "steps", Type: abi.TypeInt, Min: new(0.0), Max: new(1e12)},
	{Name: "accumulate", Type: abi.TypeInt, Default: 1, Min: new(1.0), Max: new(1e6)},
	{Name: "checkpoint_every", Type: abi.TypeInt, Min: new(1.0)},
	{Name: "keep_checkpoints", Type: abi.TypeInt, Default: 3, Min: new(1.0), Max: new(1e9)},
	{Name: "refit_statistics", Type: abi.TypeBool},
	{Name: "recompute", Type: abi.TypeBool},
	{Name: "seed", Type: abi.TypeInt, Default: 0},
	{Name: "precision", Type: abi.TypeString, Default: "float32", Choices: []string{"float32", "mixed_float16", "mixed_bfloat16"}},
}}

func (r reader) train(n *node) error {
	options, err := trainSchema.bindMap(n, n.pos)
	if err != nil {
		return err
	}
	if options["steps"] != nil {
		delete(options, "epochs")
	}
	count := func(name string) int { return int(valueOf[int64](options, name)) }
	r.job.Train = Train{
		BatchSize: count("batch_size"), Epochs: count("epochs"), Steps: count("steps"),
		Accumulate: count("accumulate"), CheckpointEvery: count("checkpoint_every"), KeepCheckpoints: count("keep_checkpoints"),
		Seed: valueOf[int64](options, "seed"), Precision: valueOf[string](options, "precision"),
	}
	if refit, given := options["refit_statistics"].(bool); given {
		r.job.Train.RefitStatistics = &refit
	}
	if recompute, given := options["recompute"].(bool); given {
		r.job.Train.Recompute = &recompute
	}
	if r.job.Train.EarlyStopping, err = readEarlyStopping(n.get("early_stopping"), r.job.Metrics); err != nil {
		return err
	}
	if init := n.get("init"); r.job.Pretrained != nil && !init.isNull() {
		return init.pos.Errorf("a pretrained model brings its own weights, so the job cannot have train.init; " +
			"to go on from a run, export that with --format hf and give the folder as pretrained")
	}
	return r.init(n.get("init"))
}
