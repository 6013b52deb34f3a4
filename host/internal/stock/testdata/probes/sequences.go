package probes

// These components know nothing of masks.

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("running_sum", guest.LayerFunc(runningSum), guest.Info{})
	guest.RegisterLayer("gated_block", guest.LayerFunc(gatedBlock), guest.Info{})
	guest.RegisterLayer("two_way_gru", guest.LayerFunc(twoWayGRU), guest.Info{})
	guest.RegisterLayer("activity_penalty", guest.LayerFunc(activityPenalty), guest.Info{})
	guest.RegisterUnsupervisedLoss("position_energy", guest.UnsupervisedLossFunc(guest.Tensor.Square), guest.Info{})
	guest.RegisterLoss("row_distance", guest.LossFunc(rowDistance), guest.Info{})
}

// runningSum is a recurrent layer without go_backwards.
func runningSum(x guest.Tensor) guest.Tensor {
	first := guest.Fill(x.DType(), 0, x.Dim(0), x.Dim(2))
	_, sums := guest.Scan(first, x.Transpose(1, 0, 2), func(sum, row guest.Tensor) (guest.Tensor, guest.Tensor) {
		sum = sum.Add(row)
		return sum, sum
	})
	return sums.Transpose(1, 0, 2)
}

// gatedBlock reshapes, slices and multiplies each position's features, and then calls a layer that needs the mask.
func gatedBlock(x guest.Tensor) guest.Tensor {
	wide := x.Reshape(-1, x.Dim(2)).MatMul(guest.Weight("kernel", guest.GlorotUniform, x.Dim(2), 6).Cast(x.DType()))
	gated := wide.Slice(1, 0, 3).Mul(wide.Slice(1, 3, 6).Softmax(-1)).Reshape(-1, x.Dim(1), 3)
	return guest.Call("multi_head_attention", "attend", guest.Attrs{"num_heads": 1, "key_dim": 2}, gated)[0].Add(gated)
}

func twoWayGRU(x guest.Tensor) guest.Tensor {
	inner := guest.Attrs{"type": "gru", "units": 2, "return_sequences": true, "bias_initializer": guest.Attrs{"type": "ones"}}
	return guest.Call("bidirectional", "both", guest.Attrs{"layer": inner}, x)[0]
}

func activityPenalty(x guest.Tensor) guest.Tensor {
	guest.AddLoss(x.Square())
	return x
}

// rowDistance has one value for a whole row.
func rowDistance(predictions, labels guest.Tensor) guest.Tensor {
	return predictions.Sub(labels).Square().Sum(1, 2).Sqrt()
}
