package job

import (
	"slices"
	"strings"
)

// ParseBuiltin is Parse for a job that fits only its own data. If the overrides choose other data and
// bring no model, the result is a draft: its model is yet to be chosen, and Complete gives the real job.
func ParseBuiltin(name string, text []byte, overrides ...Override) (*Job, error) {
	if slices.ContainsFunc(overrides, func(o Override) bool { return strings.HasPrefix(o.path, "pretrained") }) {
		return parsePretrainedDraft(name, overrides)
	}
	plain, err := Parse(name, text)
	if err != nil {
		return nil, err
	}
	changesLayer := func(o Override) bool { return strings.HasPrefix(o.path, "model.") }
	draft, err := Parse(name, text, slices.DeleteFunc(slices.Clone(overrides), changesLayer)...)
	if err != nil {
		return nil, err
	}
	if draft.Data.Train.Name == plain.Data.Train.Name || slices.ContainsFunc(overrides, func(o Override) bool { return o.path == "model" }) {
		return Parse(name, text, overrides...)
	}
	if len(draft.Losses) == 0 {
		return nil, draft.Method.Pos.Errorf("a model can be chosen for the data only by a loss, and the job has none; " +
			"write a job file with a model")
	}
	draft.pending = overrides
	return draft, nil
}

// parsePretrainedDraft starts from the keys that Complete's job will have too, so that overrides can change a part of them.
func parsePretrainedDraft(name string, overrides []Override) (*Job, error) {
	draft, err := Parse(name, []byte("{pretrained: {lora: {}}, optimizer: {type: adamw}}"), overrides...)
	if err != nil {
		return nil, err
	}
	draft.pending = overrides
	return draft, nil
}

// IsDraft reports whether the job needs Complete.
func (j *Job) IsDraft() bool { return j.pending != nil }

// Complete returns the job in text, with the overrides that made the draft.
func (j *Job) Complete(name string, text []byte) (*Job, error) {
	return Parse(name, text, j.pending...)
}
