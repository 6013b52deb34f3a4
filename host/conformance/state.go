package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/strategies"
)

var stateCheck = check{
	name:     "state",
	expected: "state that training writes and some result reads",
	run: func(s *subject) error {
		return s.withRig(setup{summaries: true}, func(r *rig) error {
			u, err := r.usage()
			if err != nil {
				return err
			}
			if len(r.state()) == 0 {
				return inapplicable("it keeps no state")
			}
			if s.is(abi.KindOptimizer) || s.is(abi.KindMethod) {
				return cmp.Or(r.checkSlots(u), r.checkSlotsMove(u))
			}
			for _, v := range r.state() {
				if err := r.checkLayerState(v, u); err != nil {
					return err
				}
			}
			return s.checkFrozen(r.state(), u)
		})
	},
}

// state lists the subject's variables that no optimizer trains.
func (r *rig) state() []*strategies.Variable {
	return slices.DeleteFunc(r.variables(), func(v *strategies.Variable) bool {
		isOwn := !r.is(abi.KindMethod) || strings.Contains(":"+v.Name, ":"+trace.MethodName+":")
		return v.Trainable || !isOwn
	})
}

// startsUniform tells an empty average or a counter from a table, a random projection or a copy, which may rightly stay.
func (r *rig) startsUniform(v *strategies.Variable) bool {
	return len(slices.Compact(slices.Clone(r.start[v.Name]))) == 1
}

func (r *rig) isNeverWritten(v *strategies.Variable, u usage) bool {
	return u.isRead(v.Name) && !u.written[v.Name] && !r.underSomeOptions(func(other usage) bool { return other.written[v.Name] })
}

func (r *rig) checkLayerState(v *strategies.Variable, u usage) error {
	if r.startsUniform(v) && r.isNeverWritten(v, u) {
		return r.explainUnwritten(v, u)
	}
	isCounter := v.Shape.Size() == 1 || !v.DType.IsFloat()
	if !u.written[v.Name] || u.isRead(v.Name) || r.underSomeOptions(func(other usage) bool { return other.isRead(v.Name) }) {
		return nil
	}
	got := fmt.Sprintf("training writes variable %q, but no result depends on what it holds", v.Name)
	normalizes, err := r.mixesRows(false)
	switch {
	case err != nil || isCounter:
		return err
	case normalizes:
		return &fault{got: got, fix: "Inference probably uses the batch's statistics in place of the moving ones. Read the variable there."}
	}
	r.warn(got, "That is right only if it is kept to be looked at.")
	return nil
}

func (r *rig) explainUnwritten(v *strategies.Variable, u usage) error {
	got := fmt.Sprintf("variable %q is read, but no write ever changes it from %v", v.Name, r.start[v.Name][0])
	isCounter := v.Shape.Size() == 1 && r.start[v.Name][0] == 0
	isMeantForWrites := v.Local || v.Aggregation != strategies.None
	if isCounter || isMeantForWrites || !u.readInTraining[v.Name] {
		return &fault{got: got, fix: "Its new value was probably computed and not assigned. Write it in training."}
	}
	return r.doubt(&fault{
		got: got, fix: "Write it in training. If train.init is to load it, make it a weight, which a job freezes with trainable: false.",
	})
}

// mixesRows reports whether the first row's outputs change with the other rows.
func (s *subject) mixesRows(inference bool) (mixes bool, err error) {
	err = s.withRig(setup{forwardOnly: true}, func(r *rig) error {
		b := batch{rows: usualRows, inference: inference}
		want, err := r.runFromStart(b)
		if err != nil {
			return err
		}
		b.redrawn = redrawn{input: inputName(0), from: 1}
		got, err := r.runFromStart(b)
		mixes = got.firstRows().differsFrom(want.firstRows(), s.tolerance()) != nil
		return err
	})
	return mixes, err
}

// checkFrozen wants a layer with trainable: false to compute the same function after training as before.
func (s *subject) checkFrozen(state []*strategies.Variable, u usage) error {
	if !s.is(abi.KindLayer) {
		return nil
	}
	seen, err := s.observe(setup{frozen: true, forwardOnly: true}, updates(2)...)
	if err != nil {
		return err
	}
	last := seen.byName(variable)
	for _, v := range state {
		if o := last[v.Name]; u.readInInference[v.Name] && v.DType.IsFloat() && o.extent() > 0 && !o.countsSteps() {
			return s.doubt(&fault{
				expected: "a frozen layer that stays as it is",
				got:      fmt.Sprintf("with trainable: false, training still moves %v, which inference reads", o.quantity),
				fix:      "Write it only when the call's training and trainable fields are both 1.",
			})
		}
	}
	return nil
}

// countsSteps reports whether a variable has grown by one in each step up to its observation.
func (o observation) countsSteps() bool {
	return len(o.values) == 1 && o.values[0]-o.start[0] == float64(o.number+1)
}

func (r *rig) checkSlots(u usage) error {
	for _, v := range r.state() {
		if (r.startsUniform(v) || !u.readInTraining[v.Name]) && r.isNeverWritten(v, u) {
			return &fault{
				got: fmt.Sprintf("slot %q is read, but no write ever changes its initial value", v.Name),
				fix: "Its new value was probably computed and not assigned, or assigned to another slot. Write it in each update.",
			}
		}
		if r.isCopyOfWeight(v) && r.isNeverWritten(v, u) {
			r.warn(fmt.Sprintf("slot %q starts as a copy of its weight and is read, but no write ever changes it", v.Name),
				"That is right only if it is to keep the initial weights. Slow weights and averages must be written.")
		}
		if !u.written[v.Name] || v.Shape.Size() == 1 { // A scalar may be kept to be looked at.
			continue
		}
		// A rule may need a slot for only some ranks of variable.
		isRead := func(u usage) bool {
			return slices.ContainsFunc(r.state(), func(other *strategies.Variable) bool {
				return slotOf(other) == slotOf(v) && u.isRead(other.Name)
			})
		}
		if !isRead(u) && !r.underSomeOptions(isRead) {
			return &fault{
				got: fmt.Sprintf("slot %q is written, but no later update depends on what it holds", v.Name),
				fix: "Either the step uses the gradient in place of the slot, or the slot's new value leaves out its old one. " +
					"If nothing needs it, remove it.",
			}
		}
	}
	return nil
}

// checkSlotsMove finds an optimizer's slot whose writes all lie in a branch that is never taken.
// It cannot follow a counter of the optimizer's own, and so leaves out one that has any scalar state.
func (r *rig) checkSlotsMove(u usage) error {
	still := r.state()
	if !r.is(abi.KindOptimizer) || slices.ContainsFunc(still, func(v *strategies.Variable) bool { return v.Shape.Size() == 1 }) {
		return nil
	}
	still = slices.DeleteFunc(still, func(v *strategies.Variable) bool { return !u.written[v.Name] || !u.isRead(v.Name) })
	visit := func(step int) error {
		batches := updates(earlySteps)
		for i := range batches {
			batches[i].laterBy = step
		}
		if err := r.reset(); err != nil {
			return err
		}
		seen, err := r.run(batches...)
		for _, o := range seen.only(variable) {
			if _, slot, _ := strings.Cut(o.name, ":"); o.extent() > 0 {
				still = slices.DeleteFunc(still, func(v *strategies.Variable) bool { return slotOf(v) == slot })
			}
		}
		return err
	}
	if err := visit(0); err != nil || len(still) == 0 {
		return err
	}
	phases := r.phases()
	for _, step := range phases {
		if err := visit(step); err != nil {
			return err
		}
	}
	if len(still) > 0 && len(phases) > 0 && !r.isVariant {
		r.warn(fmt.Sprintf("slot %q kept its initial value in the first steps and around the steps %v", still[0].Name, phases),
			"The condition of its write is probably never true. "+
				"That is right only if it waits for something else, such as a large gradient.")
	}
	return nil
}

func (r *rig) isCopyOfWeight(slot *strategies.Variable) bool {
	weight, _, _ := strings.Cut(slot.Name, ":")
	return slices.Equal(r.start[slot.Name], r.start[weight])
}

// slotOf returns a slot's name without its variable's.
func slotOf(v *strategies.Variable) string {
	_, slot, _ := strings.Cut(v.Name, ":")
	return slot
}
