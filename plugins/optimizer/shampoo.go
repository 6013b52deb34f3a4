package optimizer

// Shampoo reads a gradient as a matrix G of [all other axes, last axis], and preconditions it from both sides:
//
//	L += G G'    R += G' G    w -= rate (L + epsilon I)^(-1/4) G (R + epsilon I)^(-1/4)
//
// The inverse roots take an eigendecomposition each, so they are kept in slots and renewed in a branch that runs
// every few steps. A side of length n takes n^2 memory and n^3 time, so one that is longer than max_side keeps
// only its diagonal, as in the paper. Grafting (Agarwal et al., 2020) keeps the step's direction and takes its
// length from a simpler optimizer, whose learning rate then carries over.

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	defaults := shampoo{Epsilon: 0.01, MaxSide: 1024, Beta2: 1, Graft: "none", common: commonDefaults}
	guest.RegisterOptimizer("shampoo", defaults, guest.Info{
		Doc:          "Preconditions the rows and the columns of each gradient by the inverse roots of their covariances (Gupta et al., 2018).",
		LearningRate: 0.05,
	})
}

type shampoo struct {
	Epsilon     float64 `option:"epsilon" above:"0" doc:"Added to each eigenvalue before its root is taken."`
	UpdateEvery *int    `option:"update_every" min:"1" example:"2" doc:"How many steps the inverse roots last. Unset, that is 1 until step 20, and then 20."`
	MaxSide     int     `option:"max_side" min:"0" doc:"A longer side, such as the rows of a large embedding, gets a diagonal preconditioner."`
	Beta1       float64 `option:"beta_1" min:"0" below:"1" doc:"Above 0, a moving average of the gradient is preconditioned, and each step keeps this much of it."`
	Beta2       float64 `option:"beta_2" min:"0" max:"1" doc:"Below 1, the covariances are moving averages and not sums, and each step keeps this much of them."`
	Graft       string  `option:"graft" choices:"none sgd adagrad adam" doc:"The optimizer whose step for each variable gives this one's its length."`
	common
}

func (o shampoo) Update(v guest.Variable, grad, rate guest.Tensor) {
	mean := grad
	if o.Beta1 > 0 {
		mean = correctedAverage(v.Slot("m", guest.Zeros), grad, o.Beta1)
	}
	g := asMatrix(grad)
	direction := o.preconditionRows(v, g, asMatrix(mean))
	direction = o.preconditionColumns(v, g, direction).Reshape(v.Shape()...)
	if o.Graft != "none" {
		direction = direction.Mul(normRatio(o.graftedStep(v, grad, mean), direction))
	}
	o.descend(v, direction.Mul(rate), rate)
}

// asMatrix joins all axes but the last. A vector becomes one row.
func asMatrix(x guest.Tensor) guest.Tensor {
	if x.Rank() == 0 {
		return x.Reshape(1, 1)
	}
	return x.Reshape(guest.Product(x.Shape()[:x.Rank()-1]), x.Dim(-1))
}

// preconditionRows adds g to L, and multiplies x by L's inverse root from the left.
func (o shampoo) preconditionRows(v guest.Variable, g, x guest.Tensor) guest.Tensor {
	if g.Dim(0) > o.MaxSide {
		return x.Mul(o.inverseRoots(o.accumulate(v, "left_diagonal", g.Square().SumKeep(1))))
	}
	return o.preconditioner(v, "left", g.MatMulT(g)).MatMul(x)
}

// preconditionColumns adds g to R, and multiplies x by R's inverse root from the right.
func (o shampoo) preconditionColumns(v guest.Variable, g, x guest.Tensor) guest.Tensor {
	if g.Dim(1) > o.MaxSide {
		return x.Mul(o.inverseRoots(o.accumulate(v, "right_diagonal", g.Square().SumKeep(0))))
	}
	return x.MatMul(o.preconditioner(v, "right", g.MatMulWith(g, guest.MatMulOptions{TransposeA: true})))
}

// preconditioner adds gram to one side's covariance, and returns the latest inverse root of that.
func (o shampoo) preconditioner(v guest.Variable, side string, gram guest.Tensor) guest.Tensor {
	covariance := o.accumulate(v, side, gram)
	root := v.SlotShaped(side+"_root", guest.Zeros, gram.Shape()...)
	isUnset := norm(root.Read()).Equal(guest.Scalar(0)) // A variable's first update need not be at step 0.
	guest.If(o.rootsAreDue().Or(isUnset), func() []guest.Tensor {
		values, vectors := covariance.Eigh()
		// Rounding takes the eigenvalues of a singular covariance to either side of zero.
		root.Assign(vectors.Mul(o.inverseRoots(values.Relu())).MatMulT(vectors))
		return nil
	}, nil)
	return root.Read()
}

// rootsAreDue is a bool scalar. The first covariances have seen few directions, and an old
// root magnifies a gradient in any other. So by default the first roots are not kept.
func (o shampoo) rootsAreDue() guest.Tensor {
	const usualInterval = 20
	if o.UpdateEvery != nil {
		return isMultiple(guest.Step(), *o.UpdateEvery)
	}
	return isMultiple(guest.Step(), usualInterval).Or(guest.Step().Less(guest.Scalar(usualInterval)))
}

func isMultiple(x guest.Tensor, of int) guest.Tensor {
	return x.Mod(guest.Scalar(float64(of))).Equal(guest.Scalar(0))
}

// inverseRoots is (values + epsilon)^(-1/4).
func (o shampoo) inverseRoots(values guest.Tensor) guest.Tensor {
	return values.Shift(o.Epsilon).Sqrt().Rsqrt()
}

// accumulate adds x to the sum or the moving average in a slot.
func (o shampoo) accumulate(v guest.Variable, name string, x guest.Tensor) guest.Tensor {
	slot := v.SlotShaped(name, guest.Zeros, x.Shape()...)
	if o.Beta2 == 1 {
		return slot.AssignAdd(x)
	}
	return correctedAverage(slot, x, o.Beta2)
}

// graftedStep is the step that the grafted optimizer would take at a learning rate of 1.
func (o shampoo) graftedStep(v guest.Variable, grad, mean guest.Tensor) guest.Tensor {
	const adamBeta2, epsilon = 0.999, 1e-7
	var squares guest.Tensor
	switch o.Graft {
	case "adagrad":
		squares = v.Slot("accumulator", guest.Zeros).AssignAdd(grad.Square())
	case "adam":
		squares = correctedAverage(v.Slot("v", guest.Zeros), grad.Square(), adamBeta2)
	default:
		return mean
	}
	return mean.Div(squares.Sqrt().Shift(epsilon))
}
