package methods

import (
	"math/rand/v2"
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() { guest.RegisterMethod("random", random{}, guest.Info{}) }

// random is a step of random host calls. Unless it is wild, all are right, and it treats each row on its own.
type random struct {
	Seed int  `option:"seed"`
	Wild bool `option:"wild"`
}

// player holds what the calls so far have given. A wild one takes tensors of any sort for each other.
type player struct {
	*rand.Rand
	wild bool
	// losses are whole scalars, inputs have the shape of x, and each of weights has a tensor for each variable.
	losses, inputs []guest.Tensor
	weights        [][]guest.Tensor
}

func (m random) Step() guest.Tensor {
	p := &player{Rand: rand.New(rand.NewPCG(uint64(m.Seed), 0)), wild: m.Wild}
	p.losses = []guest.Tensor{loss()}
	p.inputs = []guest.Tensor{guest.Column("x")}
	p.weights = [][]guest.Tensor{reads(all())}
	for range 8 {
		moves[p.IntN(len(moves))](p)
	}
	guest.Minimize("", p.call().Add(p.losses[len(p.losses)-1].Tanh()), all())
	return p.pick(p.losses)
}

func (p *player) pick(pool []guest.Tensor) guest.Tensor {
	if p.wild && p.IntN(6) == 0 {
		pool = slices.Concat(p.losses, p.inputs, slices.Concat(p.weights...), []guest.Tensor{{}, guest.Scalar(1), guest.ReplicaID()})
	}
	return pool[p.IntN(len(pool))]
}

// shifted returns the variables' values, moved a little.
func (p *player) shifted() []guest.Tensor {
	values := reads(all())
	for i, shift := range p.weights[p.IntN(len(p.weights))] {
		values[i] = values[i].Add(p.pick([]guest.Tensor{shift}).Tanh().Scale(0.2))
	}
	return values
}

func (p *player) call() guest.Tensor {
	call := guest.ModelCall{Loss: true, Columns: guest.Tensors{"x": p.pick(p.inputs)}, Inference: p.IntN(4) == 0}
	if p.IntN(2) == 0 {
		call.Variables = all()
		call.Weights = p.shifted()
	}
	return guest.CallModel(call).Loss
}

// objective depends on every variable, and on an earlier loss.
func (p *player) objective() guest.Tensor { return p.call().Mul(p.pick(p.losses).Tanh().Shift(1.5)) }

var moves = []func(p *player){
	func(p *player) { p.losses = append(p.losses, p.objective()) },
	func(p *player) {
		p.losses = append(p.losses, guest.BatchMean(p.pick(p.inputs).Mul(p.pick(p.losses)).Sin()))
	},
	func(p *player) {
		rows := guest.GlobalRows().Cast(guest.Float32)
		p.losses = append(p.losses, guest.AllReduce(guest.Sum, p.pick(p.inputs).Square().Sum()).Div(rows))
	},
	func(p *player) {
		mean := guest.AllReduce(guest.Mean, p.pick(p.inputs).Sin().Sum())
		p.losses = append(p.losses, mean.Scale(float64(guest.ReplicaCount())/10))
	},
	func(p *player) { p.weights = append(p.weights, guest.WeightGradients(p.objective(), all())) },
	func(p *player) {
		standIns := p.shifted()
		at := guest.CallModel(guest.ModelCall{Loss: true, Variables: all(), Weights: standIns}).Loss
		p.weights = append(p.weights, guest.WeightGradients(at, standIns))
	},
	func(p *player) {
		x := p.pick(p.inputs)
		at := guest.CallModel(guest.ModelCall{Loss: true, Values: guest.Tensors{"input": x}}).Loss
		p.inputs = append(p.inputs, x.Add(guest.InputGradients(at.Square(), x)[0]))
	},
	func(p *player) { p.inputs = append(p.inputs, p.pick(p.inputs).Sub(p.pick(p.losses).Tanh())) },
	func(p *player) { guest.Minimize([]string{"", "other"}[p.IntN(2)], p.objective(), all()) },
	func(p *player) { guest.ApplyGradients("given", all(), p.shifted()) },
	func(p *player) {
		guest.If(p.pick(p.losses).Less(guest.Scalar(p.Float64())), func() []guest.Tensor {
			guest.Minimize("sometimes", p.objective(), all("out"))
			return nil
		}, nil)
	},
	func(p *player) {
		memory := guest.CreateVariable("memory", guest.VariableSpec{})
		p.losses = append(p.losses, memory.MoveToward(p.pick(p.losses), 0.5))
	},
}
