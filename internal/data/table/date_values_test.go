package table

import (
	"math"
	"testing"
)

func TestSineAndCosineAgreeWithTheLibrary(t *testing.T) {
	for turns := -3.0; turns < 3; turns += 0.00137 {
		sine, cosine := sineAndCosine(turns)
		wantSine, wantCosine := math.Sincos(2 * math.Pi * turns)
		if math.Hypot(sine-wantSine, cosine-wantCosine) > 1e-8 {
			t.Fatalf("%v turns give %v and %v, want %v and %v", turns, sine, cosine, wantSine, wantCosine)
		}
	}
}
