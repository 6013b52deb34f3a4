package run

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
	"github.com/trainhost/trainhost/strategies"
)

// ranks is the coordinator of two or more processes, which rank 0 leads.
type ranks struct {
	group *cluster.Group
	// holders is the same ranks, as they divide the data.
	holders *share.Group
	// stoppedTogether says that the ranks have agreed to stop.
	stoppedTogether bool
}

func (r *ranks) leads() bool { return r.group.Rank() == 0 }

// negotiateResources has all take the lowest thread count and instruction set, since both change the rounding of mirrored values.
func (r *ranks) negotiateResources(ctx context.Context, env Environment, strategy job.Strategy, log notices) (Environment, error) {
	placement, err := r.group.Placement(ctx)
	if err != nil {
		return env, err
	}
	env.localRank = &placement.LocalRank
	env.holders = r.holders
	if env.Limits.JobMemory == DefaultLimits().JobMemory {
		env.Limits.JobMemory /= int64(placement.Neighbours)
	}
	kernels, err := cpu.Kernels()
	if err != nil {
		return env, err
	}
	type offer struct {
		Threads int
		Kernels string
		Memory  int64
	}
	env.Threads = cmp.Or(env.Threads, placement.Threads)
	offers, err := cluster.GatherJSON(ctx, r.group, offer{Threads: env.Threads, Kernels: kernels, Memory: env.Limits.JobMemory})
	if err != nil {
		return env, err
	}
	r.holders.LeastMemory = env.Limits.JobMemory
	for _, o := range offers {
		r.holders.LeastMemory = min(r.holders.LeastMemory, o.Memory)
		env.Threads = min(env.Threads, o.Threads)
		env.peerKernels = append(env.peerKernels, o.Kernels)
	}
	kernels, err = cpu.Kernels(env.peerKernels...)
	if err != nil {
		return env, err
	}
	each := english.Plural(strategy.Replicas, "replica", "")
	if strategy.Device == "cpu" {
		each += fmt.Sprintf(" and %s, using %s kernels", english.Plural(env.Threads, "thread", ""), kernels)
	}
	log.inform("%d ranks on %s, each with %s", r.group.Size(), english.Plural(placement.Machines, "machine", ""), each)
	return env, nil
}

func (r *ranks) shareCheckpoint(ctx context.Context, own priorRun, path string) (_ priorRun, err error) {
	var state *checkpoint.State
	var beside struct {
		Encoding   []byte
		ModelFiles map[string][]byte
	}
	if own.resumed != nil {
		state = own.resumed.State
		beside.ModelFiles = own.resumed.modelFiles
		beside.Encoding, err = own.resumed.encoding.JSON()
		if err != nil {
			return own, err
		}
	}
	text, err := json.Marshal(beside)
	if err != nil {
		return own, err
	}
	text, err = r.group.Broadcast(ctx, text)
	if err != nil {
		return own, err
	}
	state, err = broadcastState(ctx, r.group, state)
	if err != nil || r.leads() || state == nil {
		return own, err
	}
	if err := json.Unmarshal(text, &beside); err != nil {
		return own, err
	}
	encoding, err := data.ParseEncoding(beside.Encoding)
	if err != nil {
		return own, err
	}
	dir := rundir.Elsewhere(path)
	from, err := newResumed(dir, state, encoding, nil)
	if err != nil {
		return own, err
	}
	from.modelFiles = beside.ModelFiles
	return priorRun{dir: dir, resumed: from}, nil
}

func (r *ranks) spread(config strategies.Config) strategies.Config {
	config.Device = r.group.Spread(config.Device)
	config.Workers = r.group
	return config
}

func (r *ranks) sharePulled(ctx context.Context, plugins *plugins) error {
	text, err := json.Marshal(plugins.pulled)
	if err != nil {
		return err
	}
	text, err = r.group.Broadcast(ctx, text)
	if err != nil || r.leads() {
		return err
	}
	plugins.pulled = Pulled{}
	return json.Unmarshal(text, &plugins.pulled)
}

func (r *ranks) sharePlugins(ctx context.Context, spec *job.Job, plugins *plugins, prior priorRun) error {
	if prior.resumed == nil {
		if err := r.shareBuilds(ctx, spec.Plugins, plugins); err != nil {
			return err
		}
	}
	// The directory's job.yaml lists them too, and may be there before any checkpoint is.
	lists := [][]job.Plugin{spec.Plugins}
	if prior.resumed != nil {
		lists = append(lists, prior.resumed.job.Plugins)
	}
	own := map[string][]byte{} // by SHA-256
	for _, source := range slices.Concat(lists...) {
		if r.leads() && prior.ownsPlugin(source.Path) {
			wasm, sum, err := plugins.read(ctx, source)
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
			if wasm, ok := modules[0][source.SHA256]; ok && !source.IsInRegistry() {
				list[i].Wasm = wasm
			}
		}
	}
	return nil
}

// shareBuilds has the leader build the Python files for all ranks, since modules from two caches differ in their bytes.
// A rank whose own files say something else builds those, and the comparison of the ranks' runs then names it.
func (r *ranks) shareBuilds(ctx context.Context, sources []job.Plugin, plugins *plugins) error {
	isUnbuilt := func(source job.Plugin) bool { return source.Wasm == nil && isPythonFile(source.Path) }
	var built [][]byte
	for i, source := range sources {
		if r.leads() && isUnbuilt(source) {
			wasm, _, err := plugins.read(ctx, source)
			if err != nil {
				return err
			}
			sources[i].Wasm = wasm
			built = append(built, wasm)
		}
	}
	modules, err := cluster.GatherJSON(ctx, r.group, built)
	if err != nil {
		return err
	}
	for i, source := range sources {
		for _, wasm := range modules[0] {
			if isUnbuilt(source) && python.IsBuiltFrom(wasm, source.Path) {
				sources[i].Wasm = wasm
			}
		}
	}
	return nil
}

func (r *ranks) ownRows(strategy *strategies.Strategy) data.Share {
	return data.Share{Rank: r.group.Rank(), Rows: strategy.RowsOf}
}

func (r *ranks) checkSameRun(ctx context.Context, e *engine, s *splits) error {
	parts, err := partsOfRun(e, s)
	if err != nil {
		return err
	}
	err = compareParts(ctx, r.group, share.Advice, parts...)
	if err != nil {
		return err
	}
	state, err := e.model.Snapshot(ctx)
	if err != nil {
		return err
	}
	values := checksums("starting values", e.model.Variables(), state)
	return compareParts(ctx, r.group, "Give every machine the same train.init.", values)
}

func (r *ranks) anyRank(ctx context.Context, yes bool) (bool, error) { return r.group.Any(ctx, yes) }

func (r *ranks) agreeToStop(ctx context.Context, isAsked bool) (_ bool, err error) {
	r.stoppedTogether, err = r.group.Any(ctx, isAsked)
	return r.stoppedTogether, err
}

func (r *ranks) takeWarning() bool { return r.group.TakeWarning() }

func (r *ranks) checkMirrored(ctx context.Context, variables []*strategies.Variable, state *checkpoint.State) error {
	const advice = "Faulty hardware can cause that; --resume goes back to the last checkpoint, on which all ranks agreed."
	values := checksums(fmt.Sprint("mirrored variables after step ", state.Step), variables, state)
	return compareParts(ctx, r.group, advice, values)
}

func (r *ranks) conclude(ctx context.Context, own error) error {
	if own == nil || (r.stoppedTogether && errors.Is(own, ErrStopped)) {
		// Rank 0 may still be writing, and a launcher kills it once another rank gives up.
		_, failure := r.group.Any(context.WithoutCancel(ctx), false)
		return cmp.Or(failure, own)
	}
	if remote, ok := errors.AsType[*cluster.RankError](own); ok && remote.Message == ErrStopped.Error() {
		return ErrStopped // that rank was still preparing, where a stop needs no agreement
	}
	_, isMistake := errors.AsType[*job.Error](own)
	return FailGroup(r.group, own, isMistake)
}

// FailGroup ends the job on all ranks, and returns the error to show on this one. A mistake is one in the job or its files.
func FailGroup(group *cluster.Group, cause error, isMistake bool) error {
	earlier := group.Err()
	if earlier != nil && errors.Is(cause, earlier) {
		return cause
	}
	if isMistake {
		group.Refuse(cause)
	} else {
		group.Fail(cause)
	}
	if group.Rank() == 0 && (isMistake || group.Size() == 1) {
		return cause
	}
	return fmt.Errorf("rank %d: %w", group.Rank(), cause)
}
