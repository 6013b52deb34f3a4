package run

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// part is something that must be the same on all ranks.
type part struct {
	Name  string
	Lines []string
}

// line is empty past the end.
func (p part) line(i int) string {
	if i < len(p.Lines) {
		return strings.TrimSpace(p.Lines[i])
	}
	return ""
}

// partsOfRun describes files by their content, since they may lie elsewhere on each machine.
func partsOfRun(e *engine, s *splits) ([]part, error) {
	spec := *e.job
	spec.Plugins = nil
	spec.Data.Train = job.Source{}
	spec.Data.Test = job.Source{}
	spec.Train.Init = ""
	var modelFiles []string
	if base := e.platform.base; base != nil {
		spec.Pretrained = new(*spec.Pretrained)
		spec.Pretrained.From = ""
		for _, name := range slices.Sorted(maps.Keys(base.Files)) {
			modelFiles = append(modelFiles, fmt.Sprintf("%s with SHA-256 %x", name, sha256.Sum256(base.Files[name])))
		}
	}
	var modules []string
	for _, module := range e.platform.plugins.modules {
		modules = append(modules, "SHA-256 "+module.SHA256)
	}
	fingerprints, err := s.fingerprints()
	if err != nil {
		return nil, err
	}
	names := []string{"training", "test", "validation"}
	for i, fingerprint := range fingerprints {
		fingerprints[i] = names[i] + " data of " + fingerprint
	}
	return []part{
		{Name: "trainhost", Lines: []string{release()}},
		{Name: "job", Lines: strings.Split(string(spec.YAML("")), "\n")},
		{Name: "plugins", Lines: modules},
		{Name: "pretrained", Lines: modelFiles},
		{Name: "data", Lines: fingerprints},
		{Name: "program", Lines: e.model.Digests()},
	}, nil
}

func release() string {
	version := "an unknown version"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return fmt.Sprintf("%s for %s, built with %s", version, runtime.GOARCH, runtime.Version())
}

// checksums has a line for each mirrored variable of a state.
func checksums(name string, variables []*strategies.Variable, state *checkpoint.State) part {
	p := part{Name: name}
	for _, v := range variables {
		copies := state.Variables[v.Name]
		if v.Local || copies == nil {
			continue
		}
		sum := checkpoint.Sum(map[string]*tensor.Tensor{v.Name: copies[0]})
		p.Lines = append(p.Lines, fmt.Sprintf("%s with checksum %08x", v.Name, sum))
	}
	return p
}

// compareParts fails the job if any rank's parts differ from rank 0's. The ranks send their own only after
// they have seen that, so agreement costs the same however many there are.
func compareParts(ctx context.Context, group *cluster.Group, advice string, parts ...part) error {
	own := fmt.Appendf(nil, "%q", parts)
	first, err := group.Broadcast(ctx, own)
	if err != nil {
		return err
	}
	differ, err := group.Any(ctx, !slices.Equal(own, first))
	if err != nil || !differ {
		return err
	}
	all, err := cluster.GatherJSON(ctx, group, parts)
	if err != nil {
		return err
	}
	if group.Rank() == 0 {
		lines := append(differences(all), advice)
		group.Fail(errors.New("the ranks differ:\n" + strings.Join(lines, "\n")))
	}
	_, err = group.Any(ctx, false) // which brings that failure to the others
	return err
}

// differences gives the first line that differs, in each part of each rank.
func differences(byRank [][]part) (lines []string) {
	const mostShown = 10
	for rank, parts := range byRank {
		for i := range min(len(parts), len(byRank[0])) {
			got, want, found := firstDifference(parts[i], byRank[0][i])
			if found {
				lines = append(lines, fmt.Sprintf("%s: rank %d has `%.300s`, but rank 0 has `%.300s`", byRank[0][i].Name, rank, got, want))
			}
		}
	}
	if len(lines) > mostShown {
		lines = append(lines[:mostShown], fmt.Sprintf("and %d more", len(lines)-mostShown))
	}
	return lines
}

func firstDifference(a, b part) (inA, inB string, found bool) {
	for i := range max(len(a.Lines), len(b.Lines)) {
		if a.line(i) != b.line(i) {
			return cmp.Or(a.line(i), "nothing"), cmp.Or(b.line(i), "nothing"), true
		}
	}
	return "", "", false
}
