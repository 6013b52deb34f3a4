package sweep

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/internal/job"
)

// harmless lists the settings that no result depends on.
var harmless = []string{"train.checkpoint_every", "train.keep_checkpoints"}

// checkSameSettings compares the command with the manifest of the sweep that it resumes.
func (s *sweep) checkSameSettings() error {
	var before, now []string
	for _, axis := range s.manifest.Axes {
		before = append(before, axis.Path)
	}
	for _, axis := range s.jobs.Axes {
		now = append(now, axis.Path)
	}
	if !slices.Equal(slices.Sorted(slices.Values(before)), slices.Sorted(slices.Values(now))) {
		return s.cannotResume("over other settings",
			"it varies "+strings.Join(before, ", "), "this command varies "+strings.Join(now, ", "))
	}
	if threads := s.options.Threads; threads != 0 && threads != s.manifest.Threads {
		return s.cannotResume("with other threads, whose number affects rounding",
			fmt.Sprintf("--threads was %d and is now %d", s.manifest.Threads, threads))
	}
	settings := s.jobs.Settings()
	all := maps.Clone(settings)
	maps.Copy(all, s.manifest.Settings)
	var changes []string
	for _, path := range slices.Sorted(maps.Keys(all)) {
		change := job.Change{Path: path, Was: s.manifest.Settings[path], Now: settings[path]}
		if change.Was != change.Now && !slices.Contains(harmless, path) {
			changes = append(changes, change.String())
		}
	}
	switch {
	case len(changes) == 0:
		return nil
	case s.jobs.IsBuiltin() && settings["model"] != s.manifest.Settings["model"]:
		return job.Position{}.Errorf("cannot resume %s, as this command names no job file; repeat the one that started the sweep", s.options.Dir)
	}
	return s.cannotResume("with a changed job", changes...)
}

func (s *sweep) cannotResume(how string, differences ...string) error {
	const mostShown = 20
	return job.Position{}.Errorf("cannot resume %s %s:\n%s\nUndo the change, or start a new sweep in another directory; "+
		"`trainhost compare` takes both.", s.options.Dir, how, strings.Join(differences[:min(len(differences), mostShown)], "\n"))
}

// inputRoles names a run's inputs in the manifest. Runs whose swept values cannot change an input have the same name for it,
// so one that is added later is held to the inputs of those before it.
type inputRoles struct {
	plugins, rows, weights string
}

// batching matches the keys of data that leave the stored rows as they are.
var batching = regexp.MustCompile(`^data\.(shuffle|drop_remainder|augment)(\.|$)`)

func (s *sweep) rolesOf(c *combination) inputRoles {
	role := func(name string, sections ...string) string {
		var settings []string
		for i, axis := range s.jobs.Axes {
			overlaps := func(section string) bool { return job.IsWithin(axis.Path, section) || job.IsWithin(section, axis.Path) }
			if slices.ContainsFunc(sections, overlaps) && !batching.MatchString(axis.Path) {
				settings = append(settings, axis.Path+"="+c.values[i].Canonical)
			}
		}
		if len(settings) == 0 {
			return name
		}
		slices.Sort(settings)
		return name + " under " + strings.Join(settings, " ")
	}
	return inputRoles{
		plugins: role("the plugins", "plugins"),
		rows:    role("the data", "data", "train.init", "pretrained.from", "pretrained.task", "pretrained.config"),
		weights: role("the starting weights", "train.init", "pretrained.from"),
	}
}

// input is one of run.Inputs, with the name that messages give it and its key in the manifest.
type input struct {
	name, key, digest string
}

func (r inputRoles) list(inputs run.Inputs) []input {
	const stock = "trainhost's stock module"
	return []input{
		{stock, stock, "SHA-256 " + inputs.Stock},
		{r.plugins, r.plugins, inputs.Plugins},
		{r.rows, fmt.Sprintf("%s, read as %.12s", r.rows, inputs.Use), inputs.Rows},
		{r.weights, r.weights, inputs.Weights},
	}
}

func (in input) changedFrom(before string) string {
	return fmt.Sprintf("%s had: %s\n%s now: %s", in.name, before, in.name, in.digest)
}

// recordInputs adds what the rehearsals have read to the manifest, unless it has other digests for the same.
func (s *sweep) recordInputs() error {
	before := s.manifest.Inputs
	s.manifest.Inputs = map[string][]string{}
	maps.Copy(s.manifest.Inputs, before)
	for _, f := range s.families {
		if f.rehearsal == nil {
			continue
		}
		for _, in := range s.rolesOf(f.first).list(f.rehearsal.inputs) {
			switch {
			case slices.Contains(s.manifest.Inputs[in.key], in.digest):
			case len(before[in.key]) > 0:
				return s.cannotResume("after a change of "+in.name, in.changedFrom(before[in.key][0]))
			default: // one source can have several digests, as where labels are numbered to fit the model
				s.manifest.Inputs[in.key] = append(s.manifest.Inputs[in.key], in.digest)
			}
		}
	}
	return nil
}

// changedInputError is that of a run whose files have changed since its rehearsal.
type changedInputError struct {
	input
	before string
}

func (e *changedInputError) Error() string {
	return fmt.Sprintf("a change of %s came while the sweep went on:\n%s\nUndo the change and resume, or start a new sweep",
		e.name, e.changedFrom(e.before))
}

// admit holds a run to the inputs of its rehearsal.
func (s *sweep) admit(c *combination, inputs run.Inputs) error {
	roles := s.rolesOf(c)
	rehearsed := roles.list(c.family.rehearsal.inputs)
	for i, in := range roles.list(inputs) {
		if in.digest != rehearsed[i].digest {
			return &changedInputError{input: in, before: rehearsed[i].digest}
		}
	}
	return nil
}
