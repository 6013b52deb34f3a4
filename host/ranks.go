package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/strategies"
)

const multiWorker = "multi_worker"

// ranks is what a run knows of the other processes of its job.
type ranks struct {
	// group is nil if there are none.
	group *cluster.Group
	// peerKernels holds each rank's best CPU kernels.
	peerKernels []string
	// stoppedTogether says that the ranks have agreed to stop.
	stoppedTogether bool
}

// leads reports whether this process writes the run directory and tells the user about the run.
func (r *ranks) leads() bool { return r.group == nil || r.group.Rank() == 0 }

// enlist checks that the strategy suits the way in which the process was started.
func (r *run) enlist() error {
	s, c := r.job.Strategy, r.options.Cluster
	switch {
	case c == nil && s.Type == multiWorker && r.options.Resume && rundir.Exists(r.options.Dir):
		r.warn("no MPI launcher started this process, so the run goes on as a single rank")
	case c == nil && s.Type == multiWorker:
		return s.Pos.Errorf("the multi_worker strategy needs MPI, and %w; start it with `mpirun -n N trainhost run ...` or with srun, "+
			"or use --strategy mirrored on one machine", ErrNoLauncher)
	case c == nil || c.group.Size() == 1:
	case s.Type != multiWorker:
		return job.Position{}.Errorf("%d ranks were launched, but the strategy is %s, so each would train the whole job alone; "+
			"add --strategy multi_worker, or set TRAINHOST_MPI=none if they are separate jobs", c.group.Size(), s.Type)
	case strings.HasPrefix(s.Device, "pjrt"):
		return s.Pos.Errorf("the multi_worker strategy runs on the cpu and reference devices, not on pjrt")
	default:
		r.group = c.group
	}
	if !r.leads() {
		r.dir, r.options.Progress = rundir.Elsewhere(r.options.Dir), nil
	}
	return nil
}

// conclude gives all ranks the same outcome: if one has failed, all have.
func (r *run) conclude(ctx context.Context, err error) error {
	c := r.options.Cluster
	if c == nil || c.group.Size() == 1 {
		return err
	}
	if err == nil || (r.stoppedTogether && errors.Is(err, ErrStopped)) {
		_, failure := c.group.Any(ctx, false)
		return cmp.Or(publicError(failure), err)
	}
	return c.Fail(err)
}

// meet settles what must be known before the device opens. A thread count or an
// instruction set changes the rounding of mirrored values, so all take the lowest.
func (r *run) meet(ctx context.Context) error {
	if r.group == nil {
		return nil
	}
	placement, err := r.group.Placement(ctx)
	if err != nil {
		return err
	}
	if memory := &r.options.Limits.JobMemory; *memory == DefaultLimits().JobMemory {
		*memory /= int64(placement.Neighbours)
	}
	kernels, err := cpu.Kernels()
	if err != nil {
		return err
	}
	type offer struct {
		Threads int
		Kernels string
	}
	r.options.Threads = cmp.Or(r.options.Threads, placement.Threads)
	offers, err := cluster.GatherJSON(ctx, r.group, offer{r.options.Threads, kernels})
	if err != nil {
		return err
	}
	for _, o := range offers {
		r.options.Threads, r.peerKernels = min(r.options.Threads, o.Threads), append(r.peerKernels, o.Kernels)
	}
	if kernels, err = cpu.Kernels(r.peerKernels...); err != nil {
		return err
	}
	r.inform("%d ranks on %s, each with %s and %s, using %s kernels", r.group.Size(), english.Plural(placement.Machines, "machine", ""),
		english.Plural(r.job.Strategy.Replicas, "replica", ""), english.Plural(r.options.Threads, "thread", ""), kernels)
	return r.shareCheckpoint(ctx)
}

// spread extends a strategy to the other ranks.
func (r *run) spread(config strategies.Config) strategies.Config {
	if r.group != nil {
		config.Device, config.Workers = r.group.Spread(config.Device), r.group
	}
	return config
}

// share returns the rows of a batch that this rank prepares, or nil for all.
func (r *run) share() func(rows int) (begin, end int) {
	if r.group == nil || r.model == nil {
		return nil
	}
	return r.model.Strategy().OwnRows
}

// shareCheckpoint sends the checkpoint that rank 0 resumes from, and its encoding, to the others.
func (r *run) shareCheckpoint(ctx context.Context) error {
	var state *checkpoint.State
	var encoding []byte
	if r.resumed != nil {
		var err error
		if encoding, err = r.resumed.encoding.JSON(); err != nil {
			return err
		}
		state = r.resumed.State
	}
	encoding, err := r.group.Broadcast(ctx, encoding)
	if err != nil {
		return err
	}
	state, err = broadcastState(ctx, r.group, state)
	if err != nil || r.leads() || state == nil {
		return err
	}
	r.reopened, r.resumed = true, &resumed{State: state}
	if r.resumed.encoding, err = data.ParseEncoding(encoding); err != nil {
		return err
	}
	r.resumed.job, err = job.Parse(rundir.JobPath(r.dir.Path), []byte(state.Job))
	return err
}

// sharePlugins sends the modules that rank 0 finds in the run directory to the others.
func (r *run) sharePlugins(ctx context.Context) error {
	if r.group == nil {
		return nil
	}
	// The directory's job.yaml lists them too, and may be there before any checkpoint is.
	lists := [][]job.Plugin{r.job.Plugins}
	if r.resumed != nil {
		lists = append(lists, r.resumed.job.Plugins)
	}
	own := map[string][]byte{} // by SHA-256
	for _, source := range slices.Concat(lists...) {
		if r.leads() && r.isOwnPlugin(source.Path) {
			wasm, sum, err := r.plugins.read(source)
			if err != nil {
				return err
			}
			own[sum] = wasm
		}
	}
	modules, err := cluster.GatherJSON(ctx, r.group, own)
	if err != nil || r.leads() {
		return err
	}
	for _, list := range lists {
		for i, source := range list {
			if wasm := modules[0][source.SHA256]; wasm != nil {
				list[i].Wasm = wasm
			}
		}
	}
	return nil
}

// anyRank reports whether any rank says yes. All must ask at the same point.
func (r *run) anyRank(ctx context.Context, yes bool) (bool, error) {
	if r.group == nil {
		return yes, nil
	}
	return r.group.Any(ctx, yes)
}
