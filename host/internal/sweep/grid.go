package sweep

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/sweepdir"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// combination is one value of each axis, and the run that has them.
type combination struct {
	Result
	values []job.Value
	family *family
	// isPending says that the run has yet to train.
	isPending bool
}

func (c *combination) String() string { return strings.Join(c.Settings, " ") }

// family is the combinations that differ only in seeds and learning rates. Those are inputs of a compiled step, and
// are checked as a job is parsed, so one rehearsal stands for the whole family.
type family struct {
	first     *combination
	isPending bool
	// rehearsal is nil for a family that needed none.
	rehearsal *rehearsal
}

// rehearsal is the part of a run.Rehearsal that the sweep keeps.
type rehearsal struct {
	inputs             run.Inputs
	memory, stepMemory float64
	// identity is the same for jobs that are, however they were spelled.
	identity string
}

var stepInput = regexp.MustCompile(`^(train\.seed|optimizer\.(groups\.\d+\.)?learning_rate(\..+)?)$`)

// parseAxes checks the number of combinations before anything is done for each.
func parseAxes(over []string) ([]job.Axis, error) {
	if len(over) == 0 {
		return nil, job.Position{}.Errorf("a sweep needs a setting to vary, as in --over optimizer.learning_rate=0.001,0.01")
	}
	var axes []job.Axis
	count := 1.0
	for _, text := range over {
		axis, err := job.ParseAxis(text)
		if err != nil {
			return nil, err
		}
		axes = append(axes, axis)
		count *= float64(len(axis.Values))
	}
	return axes, checkCount(count)
}

func checkCount(runs float64) error {
	if runs <= sweepdir.MostRuns {
		return nil
	}
	return job.Position{}.Errorf("the sweep would have %s runs, and may have at most %s; give fewer values, or divide them among several sweeps",
		humanize.Commaf(runs), humanize.Comma(sweepdir.MostRuns))
}

// grid yields every combination of values. The last axis varies fastest.
func grid(axes []job.Axis) iter.Seq[[]job.Value] {
	return func(yield func([]job.Value) bool) {
		if len(axes) == 0 {
			yield(nil)
			return
		}
		last := len(axes) - 1
		for others := range grid(axes[:last]) {
			for _, value := range axes[last].Values {
				if !yield(append(slices.Clip(others), value)) {
					return
				}
			}
		}
	}
}

// listCombinations finds the run of each in the manifest, or adds one.
func (s *sweep) listCombinations() error {
	index, err := newRunIndex(s.manifest, s.jobs)
	if err != nil {
		return err
	}
	families := map[string]*family{}
	for values := range grid(s.jobs.Axes) {
		c := &combination{values: values}
		var familyKey []string
		for i, axis := range s.jobs.Axes {
			c.Settings = append(c.Settings, safetext.Line(axis.Path+"="+values[i].Text))
			if !stepInput.MatchString(axis.Path) || values[i].Canonical == "" { // an optimizer may have no default rate
				familyKey = append(familyKey, axis.Path, values[i].Canonical)
			}
		}
		folder, isNew := index.folderOf(values)
		c.Dir = s.path(folder)
		if err := c.readState(isNew); err != nil {
			return err
		}
		key := fmt.Sprintf("%q", familyKey)
		if families[key] == nil {
			families[key] = &family{first: c}
			s.families = append(s.families, families[key])
		}
		c.family = families[key]
		c.family.isPending = c.family.isPending || c.isPending
		s.combinations = append(s.combinations, c)
	}
	return checkCount(float64(len(s.manifest.Runs)))
}

// readState looks only at the names in the run's folder, and at its record of a failure.
func (c *combination) readState(isNew bool) error {
	if isNew {
		c.State = rundir.StateNotStarted
		c.isPending = true
		if _, err := os.Lstat(c.Dir); err == nil {
			return fmt.Errorf("%s is in the way of the run with %v: remove it, or %w", c.Dir, c, rundir.ErrInUse)
		}
		return nil
	}
	outcome, err := rundir.ReadOutcome(c.Dir)
	if err != nil {
		return job.Position{}.Errorf("%w; remove that file to train the run again", err)
	}
	c.Outcome = outcome
	switch outcome.State {
	case rundir.StateDiverged:
	case rundir.StateFinished:
		// The report is the last that a run writes. One that was killed just before completes its files, and trains no more.
		_, reportErr := os.Lstat(filepath.Join(c.Dir, files.RunReport))
		checkpoints, _ := os.ReadDir(filepath.Join(c.Dir, files.RunCheckpoints))
		c.isPending = reportErr != nil && len(checkpoints) > 0
	default:
		c.isPending = true
	}
	return nil
}

// runIndex finds the manifest's runs by their values, however those are spelled and in whichever order the axes come.
type runIndex struct {
	manifest *sweepdir.Manifest
	// order has, for each of the manifest's axes, its place among the present ones.
	order []int
	// spellings has, for each of the manifest's axes, its values by their canonical form.
	spellings []map[string]string
	folders   map[string]string
}

// newRunIndex gives a new manifest its axes. It tells the jobs of the values that an old one has.
func newRunIndex(manifest *sweepdir.Manifest, jobs *job.Sweep) (*runIndex, error) {
	if manifest.Axes == nil {
		for _, axis := range jobs.Axes {
			manifest.Axes = append(manifest.Axes, sweepdir.Axis{Path: axis.Path})
		}
	}
	index := &runIndex{manifest: manifest, folders: map[string]string{}}
	for _, axis := range manifest.Axes {
		index.order = append(index.order, slices.IndexFunc(jobs.Axes, func(a job.Axis) bool { return a.Path == axis.Path }))
		spellings := map[string]string{}
		for _, text := range axis.Values {
			value, err := job.ParseValue(axis.Path, text)
			if err != nil {
				return nil, fmt.Errorf("%s is damaged: %w", sweepdir.ManifestFile, err)
			}
			spellings[value.Canonical] = text
			jobs.Remember(axis.Path, value)
		}
		index.spellings = append(index.spellings, spellings)
	}
	for _, r := range manifest.Runs {
		index.folders[fmt.Sprintf("%q", r.Values)] = r.Dir
	}
	return index, nil
}

// folderOf adds a run to the manifest if none has those values.
func (x *runIndex) folderOf(values []job.Value) (folder string, isNew bool) {
	texts := make([]string, len(values))
	for i, place := range x.order {
		value, axis := values[place], &x.manifest.Axes[i]
		if _, isKnown := x.spellings[i][value.Canonical]; !isKnown {
			x.spellings[i][value.Canonical] = value.Text
			axis.Values = append(axis.Values, value.Text)
		}
		texts[i] = x.spellings[i][value.Canonical]
	}
	if folder, ok := x.folders[fmt.Sprintf("%q", texts)]; ok {
		return folder, false
	}
	folder = folderName(len(x.manifest.Runs)+1, x.manifest.Axes, texts)
	x.manifest.Runs = append(x.manifest.Runs, sweepdir.Run{Dir: folder, Values: texts})
	return folder, true
}
