package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// part is something that must be the same on all ranks.
type part struct {
	Name  string
	Lines []string
}

// checkSameOnAllRanks comes once the run is prepared, and before any collective whose shape depends on the job.
func (r *run) checkSameOnAllRanks(ctx context.Context) error {
	if r.group == nil {
		return nil
	}
	// Files may lie elsewhere on each machine, so they are compared by their content.
	spec := *r.job
	spec.Plugins, spec.Data.Train, spec.Data.Test, spec.Train.Init = nil, job.Source{}, job.Source{}, ""
	var modules []string
	for _, module := range r.plugins.modules {
		modules = append(modules, "SHA-256 "+module.SHA256)
	}
	var splits []string
	for i, split := range []*data.Split{r.train, r.test, r.validation} {
		if split == nil {
			continue
		}
		fingerprint, err := split.Fingerprint()
		if err != nil {
			return err
		}
		splits = append(splits, [...]string{"training", "test", "validation"}[i]+" data of "+fingerprint)
	}
	err := r.compareParts(ctx, "Start all ranks with the same command, and give every machine the same files.",
		part{"trainhost", []string{release()}}, part{"job", strings.Split(string(spec.YAML("")), "\n")},
		part{"plugins", modules}, part{"data", splits}, part{"program", r.model.Digests()})
	if err != nil {
		return err
	}
	state, err := r.model.Snapshot(ctx)
	if err != nil {
		return err
	}
	return r.compareParts(ctx, "Give every machine the same train.init.", r.checksums("starting values", state))
}

func release() string {
	version := "an unknown version"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return fmt.Sprintf("%s for %s, built with %s", version, runtime.GOARCH, runtime.Version())
}

// checkMirrored keeps a state on which the ranks disagree out of the checkpoints.
func (r *run) checkMirrored(ctx context.Context, state *checkpoint.State) error {
	if r.group == nil {
		return nil
	}
	return r.compareParts(ctx, "Faulty hardware can cause that; --resume goes back to the last checkpoint, on which all ranks agreed.",
		r.checksums(fmt.Sprint("mirrored variables after step ", state.Step), state))
}

func (r *run) checksums(name string, state *checkpoint.State) part {
	p := part{Name: name}
	for _, v := range r.model.Variables() {
		if copies := state.Variables[v.Name]; !v.Local && copies != nil {
			p.Lines = append(p.Lines, fmt.Sprintf("%s with checksum %08x", v.Name, checkpoint.Sum(map[string]*tensor.Tensor{v.Name: copies[0]})))
		}
	}
	return p
}

// compareParts fails the job if any rank's parts differ from rank 0's. The ranks send their own only after
// they have seen that, so agreement costs the same however many there are.
func (r *run) compareParts(ctx context.Context, advice string, parts ...part) error {
	own := fmt.Appendf(nil, "%q", parts)
	first, err := r.group.Broadcast(ctx, own)
	if err != nil {
		return err
	}
	if differ, err := r.group.Any(ctx, !slices.Equal(own, first)); err != nil || !differ {
		return err
	}
	all, err := cluster.GatherJSON(ctx, r.group, parts)
	if err != nil {
		return err
	}
	if r.leads() {
		r.group.Fail(errors.New("the ranks differ:\n" + strings.Join(append(differences(all), advice), "\n")))
	}
	_, err = r.group.Any(ctx, false) // which brings that failure to the others
	return err
}

// differences gives the first line that differs, in each part of each rank.
func differences(ranks [][]part) (lines []string) {
	const mostShown = 10
	line := func(p part, i int) string {
		if i < len(p.Lines) {
			return strings.TrimSpace(p.Lines[i])
		}
		return ""
	}
	for rank, parts := range ranks {
		for at, got := range parts[:min(len(parts), len(ranks[0]))] {
			want := ranks[0][at]
			for i := range max(len(got.Lines), len(want.Lines)) {
				if a, b := line(got, i), line(want, i); a != b {
					lines = append(lines, fmt.Sprintf("%s: rank %d has `%.300s`, but rank 0 has `%.300s`", want.Name, rank, cmp.Or(a, "nothing"), cmp.Or(b, "nothing")))
					break
				}
			}
		}
	}
	if len(lines) > mostShown {
		lines = append(lines[:mostShown], fmt.Sprintf("and %d more", len(lines)-mostShown))
	}
	return lines
}
