package layers

import (
	. "github.com/trainhost/trainhost/abi/guest"
)

func init() {
	layer("add_step", func(x Tensor) Tensor { return x.Add(GlobalStep().Cast(x.DType())) })
	// plots shows the number of the step as a histogram, and as two images of 2 by 3 pixels.
	layer("plots", func(x Tensor) Tensor {
		step := GlobalStep().Shift(1)
		HistogramSummary("step", step.Add(Iota(3).Cast(Int64)))
		ImageSummary("colour", step.Add(Iota(3).Cast(Int64)).BroadcastTo(2, 2, 3, 3))
		ImageSummary("grey", Fill(Float32, 0.2, x.Dim(0), 2, 3))
		return x
	})
}
