package features

import (
	. "github.com/trainhost/trainhost/abi/guest"
)

// repeat is a layer of loops inside each other, the innermost of which adds 1 to x in some way.
type repeat struct {
	Turns []int  `option:"turns"`
	Body  string `option:"body"`
}

func (r repeat) Forward(x Tensor) Tensor {
	if len(r.Turns) == 0 {
		return bodies[r.Body](x)
	}
	inner := repeat{r.Turns[1:], r.Body}
	return Repeat(r.Turns[0], x, func(x, _ Tensor) Tensor { return inner.Forward(x) })
}

var bodies = map[string]func(x Tensor) Tensor{
	"shift":   func(x Tensor) Tensor { return x.Shift(1) },
	"nothing": func(x Tensor) Tensor { return x },
	"product": func(x Tensor) Tensor {
		wide := x.Sum().BroadcastTo(4096, 4096)
		return x.Add(wide.MatMul(wide).Sum())
	},
	"while": func(x Tensor) Tensor {
		return x.Add(While(x, 1<<20, func(Tensor) Tensor { return Scalar(1) }, func(x Tensor) Tensor { return x.Shift(1) }).StopGradient())
	},
	"gradients": func(x Tensor) Tensor {
		for range 40 {
			x = Gradients(Repeat(2, x, func(x, _ Tensor) Tensor { return x.Tanh().Mul(x) }), x)[0].Add(Gradients(x.Exp(), x)[0])
		}
		return x
	},
	"print":  func(x Tensor) Tensor { DebugPrint("x", x); return x.Shift(1) },
	"kernel": func(x Tensor) Tensor { return Call("kernel", "inner", nil, x)[0] },
	"dense":  func(x Tensor) Tensor { return Call("dense", "inner", Attrs{"units": 1, "use_bias": false}, x)[0] },
	"random": func(x Tensor) Tensor {
		return x.Add(CreateVariable("v", VariableSpec{Initializer: From(RandomUniform().Shift(1))}).Read())
	},

	"write": func(x Tensor) Tensor {
		CreateVariable("v", VariableSpec{Untrainable: true}).Assign(Scalar(1))
		return x
	},
	"reduce":    func(x Tensor) Tensor { return x.Add(AllReduce(Sum, x.Sum())) },
	"merge":     func(x Tensor) Tensor { MergeCall(func() []Tensor { return nil }); return x },
	"loss":      func(x Tensor) Tensor { AddLoss(x); return x },
	"summary":   func(x Tensor) Tensor { Summary("x", x); return x },
	"histogram": func(x Tensor) Tensor { HistogramSummary("x", x); return x },
	"penalty":   func(x Tensor) Tensor { return Call("penalty", "inner", nil, x)[0] },
	"reshape":   func(x Tensor) Tensor { return x.Sum(1) },
	"cast":      func(x Tensor) Tensor { return x.Cast(Float16) },
	"start": func(x Tensor) Tensor {
		return x.Add(CreateVariable("v", VariableSpec{Initializer: From(x.Sum())}).Read())
	},
	"weight": func(x Tensor) Tensor {
		w := Weight("w", Ones)
		return x.Add(Gradients(x.Mul(w), w)[0])
	},
}

// longResult is a metric whose result takes that many turns to double its total.
type longResult struct {
	Turns int `option:"turns"`
}

func (longResult) Tally(z, _, _ Tensor) Tally { return Tally{Totals: list(z.Sum())} }

func (m longResult) Result(tally Tally) Tensor {
	return Repeat(m.Turns, tally.Totals[0], func(x, _ Tensor) Tensor { return x.Scale(2) })
}

func init() {
	RegisterTallyMetric("long_result", longResult{}, Info{})
	RegisterLoss("annealed", LossFunc(func(z, _ Tensor) Tensor { return z.Sum(1).Mul(GlobalStep().Shift(1).Cast(Float32)) }), Info{})
	RegisterLayer("repeat", repeat{Body: "shift"}, Info{})

	// horner is the sum over its row of 2^k x[k], or backwards of 2^k x[last-k], plus the first stacked state.
	for name, reverse := range map[string]bool{"horner": true, "horner_backwards": false} {
		layer(name, func(x Tensor) Tensor {
			type state struct {
				total, absent Tensor
				more          []Tensor
			}
			zeros := Fill(x.DType(), 0, x.Dim(0))
			first := state{total: zeros, more: list(Scalar(0))}
			last, totals := ScanWith(first, x.Transpose(1, 0), ScanOptions{Reverse: reverse}, func(s state, x Tensor) (state, Tensor) {
				s.total = s.total.Scale(2).Add(x)
				s.more[0] = s.more[0].Shift(1)
				return s, s.total
			})
			if last.absent.Exists() {
				Fail("an absent tensor has appeared")
			}
			turns := last.more[0].Add(first.more[0]).Cast(x.DType())
			return last.total.Add(totals.Slice(0, 0, 1).Reshape(x.Dim(0))).Add(turns).Reshape(x.Dim(0), 1)
		})
	}

	// count adds 2 (0 + 1 + 2) in int32, and twice 3 x in the dtype of x. Both totals start without a dtype, and pass through two loops.
	layer("count", func(x Tensor) Tensor {
		type totals struct{ turns, values Tensor }
		all := Repeat(2, totals{Scalar(0), Scalar(0)}, func(t totals, _ Tensor) totals {
			return Repeat(3, t, func(t totals, turn Tensor) totals {
				values := If(turn.Less(Scalar(0)),
					func() []Tensor { return list(t.values) },
					func() []Tensor { return list(t.values.Add(x.Sum())) })
				return totals{t.turns.Add(turn), values[0]}
			})
		})
		if all.turns.DType() != Int32 || all.values.DType() != x.DType() {
			Fail("the totals have the dtypes %v and %v", all.turns.DType(), all.values.DType())
		}
		return x.Scale(0).Add(all.values).Add(all.turns.Cast(x.DType()))
	})

	halve := func(x Tensor) Tensor {
		return While(x, 3, func(x Tensor) Tensor { return x.Sum().Greater(Scalar(1)) }, func(x Tensor) Tensor { return x.Scale(0.5) })
	}
	layer("halve", halve)
	layer("vector_while", func(x Tensor) Tensor {
		return While(x, 3, func(x Tensor) Tensor { return x.Greater(Scalar(1)) }, func(x Tensor) Tensor { return x })
	})
	layer("unequal_sequences", func(x Tensor) Tensor {
		last, _ := Scan(x, list(x, Iota(7)), func(x Tensor, _ []Tensor) (Tensor, Tensor) { return x, x })
		return last
	})
	layer("leaks_from_loop", func(x Tensor) (leaked Tensor) {
		Repeat(2, x, func(x, _ Tensor) Tensor { leaked = x.Neg(); return leaked })
		return leaked
	})
	layer("carries_a_number", func(x Tensor) Tensor { Repeat(2, 0, func(n int, _ Tensor) int { return n + 1 }); return x })
	layer("long_start", func(x Tensor) Tensor {
		start := Repeat(1e8, Scalar(0), func(x, _ Tensor) Tensor { return x.Shift(1) })
		for _, name := range []string{"a", "b", "c", "d"} {
			x = x.Add(CreateVariable(name, VariableSpec{Initializer: From(start)}).Read())
		}
		return x
	})

	layer("effects_if_positive", func(x Tensor) Tensor {
		return If(x.Sum().Greater(Scalar(0)), func() []Tensor {
			DebugPrint("x", x)
			return Call("kernel", "inner", nil, x.Abs())
		}, func() []Tensor { return list(x) })[0]
	})
	layer("add_step", func(x Tensor) Tensor { return x.Add(GlobalStep().Cast(x.DType())) })

	registerSlopes()
	registerPlots()
}

func registerSlopes() {
	cube := func(x Tensor) Tensor { return x.Square().Mul(x) }
	layer("slope_of_cube", func(x Tensor) Tensor { return Gradients(cube(x), x)[0] })
	layer("slope_in_loop", func(x Tensor) Tensor {
		return Repeat(1, x, func(x, _ Tensor) Tensor { return Gradients(cube(x), x)[0] })
	})
	layer("slope_of_loop", func(x Tensor) Tensor {
		return Gradients(Repeat(2, x, func(power, _ Tensor) Tensor { return power.Mul(x) }), x)[0]
	})
	layer("slope_in_branch", func(x Tensor) Tensor {
		return If(GlobalStep().Less(Scalar(9)), func() []Tensor { return Gradients(cube(x), x) }, func() []Tensor { return list(x) })[0]
	})
	layer("slope_at_zeros", func(x Tensor) Tensor { // whose source is typed mirrored, and yet has a value for each row
		z := Fill(x.DType(), 0, x.Shape()...)
		return Gradients(z.Mul(x.Square()).Scale(3), z)[0]
	})
	layer("slope_of_total", func(x Tensor) Tensor { return Gradients(AllReduce(Sum, cube(x).Sum()), x)[0] })
	layer("slope_of_nothing", func(x Tensor) Tensor { return x.Square().Scale(3).Add(Gradients(x.StopGradient(), x)[0]) })

	// These add 2 w times the sum of x over the global batch.
	for name, total := range map[string]func(Tensor) Tensor{
		"slope_by_weight":       func(y Tensor) Tensor { return y },
		"total_slope_by_weight": func(y Tensor) Tensor { return AllReduce(Sum, y.Sum()) },
	} {
		layer(name, func(x Tensor) Tensor {
			w := Weight("w", Ones).Cast(x.DType())
			return x.Add(Gradients(total(x.Mul(w.Square())), w)[0])
		})
	}
	layer("slope_of_kernel", func(x Tensor) Tensor { return Gradients(Call("kernel", "inner", nil, x)[0], x)[0] })
	layer("slope_by_ints", func(x Tensor) Tensor { return Gradients(x, Iota(2))[0] })
}

func registerPlots() {
	layer("plots", func(x Tensor) Tensor {
		HistogramSummary("values", x)
		HistogramSummary("weight", Weight("w", Ones, 3))
		ImageSummary("images", x.Reshape(x.Dim(0), 1, x.Dim(1)).Scale(0.1))
		return x
	})
	layer("flat_images", func(x Tensor) Tensor { ImageSummary("images", x); return x })
	layer("huge_images", func(x Tensor) Tensor { ImageSummary("images", Fill(Float32, 0, 1, 2000, 2000)); return x })
}
