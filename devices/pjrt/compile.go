package pjrt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/capi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/safetext"
)

type executable struct {
	device *device
	teams  []team
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	if err := d.checkReplicas(len(p.Replicas)); err != nil {
		return nil, err
	}
	teams, err := formTeams(p)
	if err != nil {
		return nil, err
	}
	for _, t := range teams {
		for _, s := range t.stages {
			if s.kind != onDevice {
				continue
			}
			if s.executable, err = d.compile(s.program.Text, t.size); err != nil {
				return nil, err
			}
		}
	}
	return &executable{device: d, teams: teams}, nil
}

// compile compiles each text once.
func (d *device) compile(text string, replicas int) (*capi.Executable, error) {
	if d.compiled[text] == nil {
		compiled, err := d.client.Compile(text, replicas)
		if err != nil {
			return nil, fmt.Errorf("XLA cannot compile the step for %s: %s; `trainhost explain --stablehlo` prints the program, and --device cpu runs it without XLA",
				d.client.Platform, safetext.Line(err.Error()))
		}
		d.compiled[text] = compiled
	}
	return d.compiled[text], nil
}

// Plan lists the first replica's stages, and counts the memory between stages. What happens inside a program is XLA's affair.
func (e *executable) Plan() (plan devices.Plan) {
	for _, t := range e.teams {
		for _, s := range t.stages {
			for _, result := range s.Results {
				plan.ActivationBytes += t.size * result.Bytes()
			}
			if t.first == 0 {
				plan.Kernels = append(plan.Kernels, s.kernel())
			}
		}
	}
	return plan
}

func (s *stage) kernel() devices.Kernel {
	k := devices.Kernel{Name: string(s.kind)}
	seen := map[graph.Origin]bool{}
	for _, n := range s.Nodes {
		if k.Ops = append(k.Ops, n.Op.Name); !seen[n.Origin] {
			seen[n.Origin], k.Origins = true, append(k.Origins, n.Origin)
		}
	}
	return k
}

// StableHLO returns the modules that a program becomes, with a comment for what the host does between them. It needs no library.
func StableHLO(p devices.Program) (string, error) {
	teams, err := formTeams(p)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, t := range teams {
		if slices.Index(p.Replicas, t.graph) < t.first {
			continue
		}
		if len(teams) > 1 {
			fmt.Fprintf(&text, "// Replica %d, and each other with as many rows\n", t.first)
		}
		for _, s := range t.stages {
			if s.kind == onDevice {
				text.WriteString(s.program.Text + "// -----\n")
			} else {
				fmt.Fprintf(&text, "// %s in %s: %s\n", s.kind, safetext.Line(s.Nodes[0].Origin.Scope), strings.Join(s.kernel().Ops, " "))
			}
		}
	}
	return strings.TrimSuffix(text.String(), "// -----\n"), nil
}
