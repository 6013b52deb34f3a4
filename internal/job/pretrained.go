package job

import (
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/suggest"
)

const (
	// HubPrefix starts a source that is a model on the Hugging Face hub, and no folder.
	HubPrefix = "hf:"
	// ArchitectureName is what a job calls the one layer of a pretrained model.
	ArchitectureName = "model"
)

// Pretrained is a published model, which a job has in place of a list of layers.
type Pretrained struct {
	// From is a folder, or starts with HubPrefix.
	From string
	// SHA256, unless it is empty, is what the digest of its weights must be.
	SHA256 string
	// Task is empty until it is chosen.
	Task string
	// Lora is nil if all weights train.
	Lora *Lora
	Pos  Position

	// file is config.json, once Configure has it, and config is that with the job's overrides.
	file, overrides, config []entry
}

var pretrainedSchema = schema{owner: "pretrained", others: []string{"config", "lora"}, options: []abi.Option{
	{Name: "from", Type: abi.TypeString, Required: true},
	{Name: "sha256", Type: abi.TypeString},
	{Name: "task", Type: abi.TypeString, Choices: []string{abi.TaskCausalLM, abi.TaskClassification}},
}}

func (r reader) pretrained(n *node) error {
	if n.isNull() {
		return nil
	}
	n = n.underKey("from")
	options, err := pretrainedSchema.bindMap(n, n.pos)
	if err != nil {
		return err
	}
	p := &Pretrained{
		From: valueOf[string](options, "from"), SHA256: strings.ToLower(valueOf[string](options, "sha256")),
		Task: valueOf[string](options, "task"), Pos: n.get("from").pos,
	}
	if p.From == "" {
		return p.Pos.Errorf("pretrained: from is empty; give a folder, or hf:NAME for a model on the hub")
	}
	if !p.IsOnHub() {
		p.From = r.resolve(p.From, p.Pos)
	}
	if !sha256Hex.MatchString(p.SHA256) {
		return n.get("sha256").pos.Errorf("pretrained: sha256 is 64 hexadecimal digits")
	}
	if config := n.get("config"); !config.isNull() {
		var isMap bool
		p.overrides, isMap = config.value.([]entry)
		if !isMap {
			return config.pos.Errorf("pretrained: config must be a map of keys of config.json, not %v", config)
		}
	}
	p.Lora, err = readLora(n.get("lora"))
	r.job.Pretrained = p
	return err
}

// HasOverrides reports whether the job changes config.json.
func (p *Pretrained) HasOverrides() bool { return len(p.overrides) > 0 }

// Overrides reports whether the job sets that key of config.json.
func (p *Pretrained) Overrides(key string) bool { return find(p.overrides, key) != nil }

// IsOnHub reports whether From names a model on the hub.
func (p *Pretrained) IsOnHub() bool { return strings.HasPrefix(p.From, HubPrefix) }

// pretrainedDefault returns what a job with a pretrained model has under a key that it leaves out, or nil.
func (r reader) pretrainedDefault(key string) any {
	p := r.job.Pretrained
	switch {
	case p == nil:
		return nil
	case key == "loss":
		return "softmax_cross_entropy"
	case key == "optimizer":
		return map[string]any{"type": "adamw", "learning_rate": p.UsualRate(), "weight_decay": 0, "global_clipnorm": 1}
	}
	return nil
}

// UsualRate is a learning rate at which AdamW fine-tunes most models. An adapter needs about ten times that of the weights.
func (p *Pretrained) UsualRate() float64 {
	if p.Lora != nil {
		return 5e-4
	}
	return 5e-5
}

// Configure takes the decoded config.json, whose errors start with origin, and applies the job's changes. It comes before Bind.
func (p *Pretrained) Configure(origin string, config map[string]any) {
	p.file = nodeOf(config, Position{Origin: origin}).value.([]entry)
	p.config = mergeEntries(p.file, p.overrides)
}

// ConfigureLike is Configure with the file that another job was given.
func (p *Pretrained) ConfigureLike(other *Pretrained) {
	p.file = other.file
	p.config = mergeEntries(p.file, p.overrides)
}

// mergeEntries also merges the maps within, so that a job can change one field of a nested setting.
func mergeEntries(base, changes []entry) []entry {
	merged := slices.Clone(base)
	for _, change := range changes {
		at := slices.IndexFunc(merged, func(e entry) bool { return e.key == change.key })
		if at < 0 {
			merged = append(merged, change)
			continue
		}
		old, wasMap := merged[at].value.value.([]entry)
		changed, isMap := change.value.value.([]entry)
		if wasMap && isMap {
			change.value = &node{value: mergeEntries(old, changed), pos: change.value.pos}
		}
		merged[at] = change
	}
	return merged
}

// Config returns config.json with the job's changes, as values for encoding/json.
func (p *Pretrained) Config() map[string]any {
	return (&node{value: p.config}).decoded().(map[string]any)
}

// Architecture finds the component that config.json names.
func (p *Pretrained) Architecture(catalog Catalog) (Definition, error) {
	n := find(p.config, "model_type")
	name, _ := n.asString()
	if name == "" {
		return Definition{}, p.Pos.Errorf("pretrained: the config.json of %s has no model_type, so it is not a model of transformers", p.From)
	}
	if found := catalog[name]; found.Kind == abi.KindArchitecture {
		return found, nil
	}
	var known []string
	for _, other := range slices.Sorted(maps.Keys(catalog)) {
		if catalog[other].Kind == abi.KindArchitecture {
			known = append(known, other)
		}
	}
	return Definition{}, n.pos.Errorf("the model_type %.80q is not implemented: the loaded modules have the architectures %s; "+
		"load one that has it with --plugin", name, strings.Join(known, ", "))
}

// bindArchitecture makes the model one layer, whose options are the keys of config.json that it declares.
func (j *Job) bindArchitecture(catalog Catalog) error {
	p := j.Pretrained
	definition, err := p.Architecture(catalog)
	if err != nil {
		return err
	}
	if !slices.Contains(definition.Tasks, p.Task) {
		wayOut := "choose another model or task"
		if p.Task == abi.TaskCausalLM {
			wayOut = "choose a model that writes text, or train this one on rows with a label, whose field data.label names"
		}
		return p.Pos.Errorf("pretrained: %v cannot do the task %s, only %s; %s",
			definition, p.Task, strings.Join(definition.Tasks, " and "), wayOut)
	}
	s := schema{owner: definition.String(), options: definition.Options}
	declared := s.keys()
	for _, e := range p.overrides {
		if !slices.Contains(declared, e.key) && find(p.file, e.key) == nil {
			return e.pos.Errorf("pretrained: config: neither config.json nor %v has %q%s", definition, e.key, suggest.Hint(e.key, declared))
		}
	}
	isIgnored := func(e entry) bool { return !slices.Contains(declared, e.key) }
	layer := Layer{
		Component: Component{Type: definition.Name, Pos: p.Pos}, Name: ArchitectureName, Inputs: []Ref{Input(DefaultInput)},
		Trainable: true, Partitions: 1, outputs: definition.outputs(),
	}
	layer.Options, err = s.bind(slices.DeleteFunc(slices.Clone(p.config), isIgnored), p.Pos)
	j.Model = []Layer{layer}
	return err
}

func (p *Pretrained) fields(dir string) fields {
	from := p.From
	if !p.IsOnHub() {
		from = portable(from, dir)
	}
	f := fields{}.add("from", from).addIfSet("sha256", p.SHA256).add("task", p.Task)
	if len(p.overrides) > 0 {
		f = f.add("config", fields(p.overrides))
	}
	if p.Lora != nil {
		f = f.add("lora", p.Lora.fields())
	}
	return f
}
