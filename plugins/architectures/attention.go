package architectures

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

// excluded is the score of a key that a query must not see. It is finite, so that a row of nothing but padding gives no NaN.
const excluded = -math.MaxFloat32

// attention is softmax(scale q k^T) v in each head.
type attention struct {
	scale   float64
	dropout float64
	// window, unless it is 0, is how many tokens a causal query sees, its own among them.
	window int
}

// usualScale is 1 / sqrt(D).
func usualScale(headSize int) float64 { return 1 / math.Sqrt(float64(headSize)) }

// headSizeOf returns D for heads that divide the channels among them.
func headSizeOf(channels, heads int) int {
	if channels%heads != 0 {
		guest.Fail("the model's %d channels cannot be divided among %d heads; check its config.json", channels, heads)
	}
	return channels / heads
}

// splitHeads maps [B, T, H D] to [B, H, T, D].
func splitHeads(x guest.Tensor, heads int) guest.Tensor {
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads).Transpose(0, 2, 1, 3)
}

// causal lets each token see itself and those before it. Padding comes after all real tokens, so it needs no mask of its own.
//
// In generation q, k and v are only those of the new tokens. The cache adds the earlier keys and values, and room for later
// ones. Key s belongs to position s either way, so one comparison hides both the future and the empty room.
func (a attention) causal(m module, q, k, v, positions guest.Tensor) guest.Tensor {
	k = k.Cache(m.at("keys").path, 2)   // [B, G, S, D]
	v = v.Cache(m.at("values").path, 2) // [B, G, S, D]

	distance := positions.Reshape(-1, 1).Sub(guest.Iota(k.Dim(2))) // [T, S]: how far back the key lies
	isVisible := distance.GreaterEqual(guest.Scalar(0))
	if a.window > 0 && a.window < k.Dim(2) {
		isVisible = isVisible.And(distance.Less(guest.Scalar(float64(a.window))))
	}
	return a.attend(q, k, v, isVisible)
}

// bidirectional lets each token see all the real ones of its row. mask is [B, T].
func (a attention) bidirectional(q, k, v, mask guest.Tensor) guest.Tensor {
	return a.attend(q, k, v, mask.Reshape(mask.Dim(0), 1, 1, mask.Dim(1)))
}

// attend maps q [B, H, T, D], and k and v [B, G, S, D], to [B, T, H D]. isVisible broadcasts to [B, H, T, S].
func (a attention) attend(q, k, v, isVisible guest.Tensor) guest.Tensor {
	B, H, T, D := q.Dim(0), q.Dim(1), q.Dim(2), q.Dim(3)
	G, S := k.Dim(1), k.Dim(2)

	// The heads that share keys and values stack their queries into one product, so that k and v need not be repeated.
	// Its results overflow float16, and are too coarse in bfloat16.
	scores := wide(q).Reshape(B, G, H/G*T, D).MatMulT(wide(k)).Reshape(B, H, T, S)
	scores = guest.Select(isVisible, scores.Scale(a.scale), guest.Scalar(excluded))
	weights := dropout(scores.Softmax(-1), a.dropout) // [B, H, T, S]
	mixed := narrow(weights).Reshape(B, G, H/G*T, S).MatMul(narrow(v)).Reshape(B, H, T, D)
	return mixed.Transpose(0, 2, 1, 3).Reshape(B, T, H*D)
}
