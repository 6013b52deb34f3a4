package job

import (
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Schedule gives the learning rate of each step. With no Type it is Constant.
type Schedule struct {
	Constant float64
	Type     string
	Options  Options
}

var (
	initialRate = abi.Option{Name: "initial_learning_rate", Type: abi.TypeFloat, Required: true, Min: new(0.0)}
	decaySteps  = abi.Option{Name: "decay_steps", Type: abi.TypeInt, Required: true, Min: new(1.0)}

	schedules = map[string][]abi.Option{
		"cosine_decay": {
			initialRate, decaySteps,
			{Name: "alpha", Type: abi.TypeFloat, Default: 0, Min: new(0.0)},
			{Name: "warmup_target", Type: abi.TypeFloat, Min: new(0.0)},
			{Name: "warmup_steps", Type: abi.TypeInt, Default: 0, Min: new(0.0)},
		},
		"exponential_decay": {
			initialRate, decaySteps,
			{Name: "decay_rate", Type: abi.TypeFloat, Required: true, Min: new(0.0)},
			{Name: "staircase", Type: abi.TypeBool, Default: false},
		},
		"piecewise_constant_decay": {
			{Name: "boundaries", Type: abi.TypeInts, Required: true, Min: new(0.0)},
			{Name: "values", Type: abi.TypeFloats, Required: true, Min: new(0.0)},
		},
		"polynomial_decay": {
			initialRate, decaySteps,
			{Name: "end_learning_rate", Type: abi.TypeFloat, Default: 0.0001, Min: new(0.0)},
			{Name: "power", Type: abi.TypeFloat, Default: 1, Min: new(0.0)},
			{Name: "cycle", Type: abi.TypeBool, Default: false},
		},
	}
)

// At returns the rate of the update that starts at the given global_step.
func (s Schedule) At(step int64) float64 {
	if s.Type == "" {
		return s.Constant
	}
	number := func(name string) float64 { return valueOf[float64](s.Options, name) }
	at, rate := float64(step), number("initial_learning_rate")
	span := float64(valueOf[int64](s.Options, "decay_steps"))
	switch s.Type {
	case "cosine_decay":
		if target, warms := s.Options["warmup_target"].(float64); warms {
			warmup := float64(valueOf[int64](s.Options, "warmup_steps"))
			if at < warmup {
				return rate + (target-rate)*at/warmup
			}
			at, rate = at-warmup, target
		}
		alpha := number("alpha")
		return rate * (alpha + (1-alpha)*(1+math.Cos(math.Pi*min(at, span)/span))/2)
	case "exponential_decay":
		exponent := at / span
		if valueOf[bool](s.Options, "staircase") {
			exponent = math.Floor(exponent)
		}
		return rate * math.Pow(number("decay_rate"), exponent)
	case "piecewise_constant_decay":
		passed, _ := slices.BinarySearch(valueOf[[]int64](s.Options, "boundaries"), step)
		return valueOf[[]float64](s.Options, "values")[passed]
	default:
		if valueOf[bool](s.Options, "cycle") {
			span *= max(1, math.Ceil(at/span))
		}
		end := number("end_learning_rate")
		return end + (rate-end)*math.Pow(1-min(at, span)/span, number("power"))
	}
}

func readSchedule(owner string, n *node) (Schedule, error) {
	if _, isMap := n.value.([]entry); !isMap {
		rate, err := schema{owner: owner}.value(initialRate, "learning_rate", n)
		constant, _ := rate.(float64)
		return Schedule{Constant: constant}, err
	}
	kind, _ := n.get("type").asString()
	known, ok := schedules[kind]
	if !ok {
		return Schedule{}, n.pos.Errorf("%s: learning_rate is a number or a schedule with a type, and %q is not one%s",
			owner, kind, suggest.Hint(kind, slices.Collect(maps.Keys(schedules))))
	}
	owner += ": " + kind
	options, err := schema{owner: owner, options: known, others: []string{"type"}}.bindMap(n, n.pos)
	if err != nil {
		return Schedule{}, err
	}
	boundaries, values := valueOf[[]int64](options, "boundaries"), valueOf[[]float64](options, "values")
	switch {
	case kind == "piecewise_constant_decay" && len(values) != len(boundaries)+1:
		return Schedule{}, n.pos.Errorf("%s needs one more value than boundaries, not %d and %d", owner, len(values), len(boundaries))
	case !slices.IsSorted(boundaries):
		return Schedule{}, n.pos.Errorf("%s: the boundaries must increase", owner)
	case valueOf[int64](options, "warmup_steps") > 0 && options["warmup_target"] == nil:
		return Schedule{}, n.pos.Errorf("%s: warmup_steps needs a warmup_target, the rate to warm up to", owner)
	}
	return Schedule{Type: kind, Options: options}, nil
}
