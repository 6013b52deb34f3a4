package pjrt

import (
	"iter"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/recompute"
	"github.com/trainhost/trainhost/devices/pjrt/internal/hlo"
)

// target is what a program's text depends on, of the hardware that it is for.
type target struct {
	budget   budget
	hardware hlo.Hardware
}

var (
	cpuTarget = target{budget: cpuBudget}
	gpuTarget = target{budget: acceleratorBudget, hardware: hlo.Hardware{OrdersSums: true, WidensFloat16: true}}
	tpuTarget = target{budget: acceleratorBudget, hardware: hlo.Hardware{WidensFloat16: true}}
)

// plan cuts a program into stages. It also returns the size of the activations that are computed twice.
func (t target) plan(p devices.Program) (teams []team, recomputedBytes int, err error) {
	p, recomputedBytes, err = recompute.Program(p)
	if err != nil {
		return nil, 0, err
	}
	teams, err = formTeams(p, t)
	return teams, recomputedBytes, err
}

// programsOf lists the stages that XLA compiles.
func programsOf(teams []team) iter.Seq[*stage] {
	return func(yield func(*stage) bool) {
		for _, t := range teams {
			for s := range walkStages(t.stages) {
				if s.kind == onDevice && !yield(s) {
					return
				}
			}
		}
	}
}
