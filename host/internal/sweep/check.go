package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/internal/job"
)

// refusal is the error of a family's rehearsal.
type refusal struct {
	family *family
	err    error
}

// check settles the schedule, under which it rehearses every family that has a run to train.
func (s *sweep) check(ctx context.Context) error {
	ctx, cancel := s.untilStopped(ctx) // there is nothing to save yet
	defer cancel(nil)
	available, err := s.parseAll(ctx)
	if err != nil {
		return err
	}
	families := s.familiesToRehearse()
	if err := s.pullPlugins(ctx, families); err != nil {
		return err
	}
	for {
		s.schedule = available.schedule()
		// The first goes alone. It fills the caches, and tells the size of a step, which can change the schedule.
		refused := s.rehearseAll(ctx, families, 0, 1)
		if refused == nil && available.stepBytes == 0 {
			available.stepBytes = max(families[0].rehearsal.stepMemory, 1)
			if available.schedule() != s.schedule {
				continue
			}
		}
		if refused == nil {
			refused = s.rehearseAll(ctx, families, 1, len(families))
		}
		if refused == nil {
			return checkDistinct(families)
		}
		// Memory is asked for in many places, so the way to tell whether it was lacking is to try with all of it.
		if s.schedule.parallel > 1 && !run.IsInterruption(refused.err) {
			refused.err = s.rehearse(ctx, refused.family, available.with(1))
		}
		if refused.err != nil {
			return refuse(refused.family.first, cmp.Or(context.Cause(ctx), refused.err))
		}
		need := refused.family.rehearsal.memory
		available.most = min(s.schedule.parallel-1, available.fitting(need))
		s.limitedBy = fmt.Sprintf("a run needs %s, and --max-memory is %s", model.FormatBytes(need), model.FormatBytes(float64(available.memory)))
	}
}

func refuse(c *combination, err error) error {
	if run.IsInterruption(err) {
		return err
	}
	return fmt.Errorf("%w\nThis refuses the run with %v, so nothing was trained.", err, c) //nolint:revive,staticcheck // a line of its own
}

// parseAll finds the mistakes that need no plugin and no data, and returns what the schedule has to work with.
func (s *sweep) parseAll(ctx context.Context) (resources, error) {
	r := resources{
		cores:    s.options.Cores,
		memory:   cmp.Or(s.options.Limits.JobMemory, run.DefaultLimits().JobMemory),
		threads:  cmp.Or(s.manifest.Threads, s.options.Threads),
		parallel: s.options.Parallel,
		most:     math.MaxInt,
	}
	for _, c := range s.combinations {
		if err := context.Cause(ctx); err != nil {
			return r, err
		}
		spec, err := s.jobs.Job(c.values)
		if err == nil && spec.Strategy.Type == "multi_worker" {
			err = spec.Strategy.Pos.Errorf("a sweep runs in one process, so it cannot use multi_worker; use the strategy mirrored")
		}
		if err != nil {
			return r, refuse(c, err)
		}
		if !sharesMachine(spec.Strategy.Device) {
			r.most = 1
			s.limitedBy = "a run takes the whole device"
		}
		if c.isPending {
			r.runs++
		}
	}
	return r, nil
}

// sharesMachine reports whether runs on that device keep to their own threads and memory.
func sharesMachine(device string) bool { return device == "cpu" || device == "reference" }

// familiesToRehearse leaves out those that have ended, but for the ones that it takes to see every module and all data again.
func (s *sweep) familiesToRehearse() []*family {
	var families []*family
	seen := map[inputRoles]bool{}
	for _, isPending := range []bool{true, false} {
		for _, f := range s.families {
			roles := s.rolesOf(f.first)
			if f.isPending == isPending && (isPending || !seen[roles]) {
				families = append(families, f)
				seen[roles] = true
			}
		}
	}
	return families
}

// rehearseAll returns the first of all[begin:end] that is refused, or nil.
func (s *sweep) rehearseAll(ctx context.Context, all []*family, begin, end int) *refusal {
	families := all[begin:end]
	errs := make([]error, len(families))
	var hasFailed atomic.Bool
	var reporting sync.Mutex
	checked := begin
	report := func() {
		s.report(Progress{Runs: len(s.combinations), IsChecking: true, Share: float64(checked) / float64(len(all))})
	}
	report()
	inParallel(len(families), s.schedule.parallel, hasFailed.Load, func(i int) {
		errs[i] = s.rehearse(ctx, families[i], s.schedule)
		if errs[i] != nil {
			hasFailed.Store(true)
		}
		reporting.Lock()
		defer reporting.Unlock()
		checked++
		report()
	})
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return &refusal{family: families[i], err: errs[i]}
	}
	return nil
}

// inParallel starts work(0) to work(count-1) in that order, with at most limit at once, until isOver.
func inParallel(count, limit int, isOver func() bool, work func(int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(count, limit) {
		workers.Go(func() {
			for !isOver() {
				i := int(next.Add(1)) - 1
				if i >= count {
					return
				}
				work(i)
			}
		})
	}
	workers.Wait()
}

func (s *sweep) rehearse(ctx context.Context, f *family, under schedule) error {
	spec, err := s.jobs.Job(f.first.values)
	if err != nil {
		return err
	}
	recompute := spec.Train.Recompute
	if recompute == nil && under.parallel > 1 { // fewer runs at once are faster than runs that recompute to fit
		spec, err = s.jobs.Job(f.first.values, job.Flag("the sweep", "train.recompute", false))
		if err != nil {
			return err
		}
	}
	options := s.runOptions(under)
	options.Logger = s.notices.ofRehearsals()
	r, err := run.Rehearse(ctx, spec, options)
	if err != nil {
		return err
	}
	for _, option := range r.Job.Optimizer.Omitted {
		s.notices.warnOnce("%s has no option %q, so its runs go without it", r.Job.Optimizer.Type, option)
	}
	r.Job.Train.Recompute = recompute
	identity := plugin.Digest(append(r.Job.YAML(""), r.Job.Strategy.Device...))
	f.rehearsal = &rehearsal{inputs: r.Inputs, memory: r.Memory, stepMemory: r.StepMemory, identity: identity}
	return nil
}

func (s *sweep) runOptions(under schedule) run.Options {
	options := s.options.Options
	options.Group = nil
	options.Progress = nil
	options.Threads = under.threads
	options.Limits.JobMemory = under.memory
	return options
}

// checkDistinct finds a value that is the default, or that another setting overrides.
func checkDistinct(families []*family) error {
	seen := map[string]*family{}
	for _, f := range families {
		if twin := seen[f.rehearsal.identity]; twin != nil {
			return job.Position{}.Errorf("%s would give the same run as %s; leave out one of the values",
				settingsApart(f.first, twin.first), settingsApart(twin.first, f.first))
		}
		seen[f.rehearsal.identity] = f
	}
	return nil
}

func settingsApart(c, other *combination) string {
	isShared := func(setting string) bool { return slices.Contains(other.Settings, setting) }
	return strings.Join(slices.DeleteFunc(slices.Clone(c.Settings), isShared), " ")
}
