package suggest

import (
	"fmt"
	"strings"
	"testing"
)

func TestHint(t *testing.T) {
	choices := []string{"momentum", "epsilon", "NCHW", "NHWC", "id"}
	for name, want := range map[string]string{
		"momentun": `; did you mean "momentum"?`,
		"EPSILON":  `; did you mean "epsilon"?`,
		"NWHC":     `; did you mean "NHWC"?`,
		"kind":     "; the choices are NCHW, NHWC, epsilon, id, momentum",
	} {
		if got := Hint(name, choices); got != want {
			t.Errorf("Hint(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestHintOffersNoStranger(t *testing.T) {
	choices := strings.Fields("add axis center epsilon fused momentum name relu renorm scale trainable type x --set --out")
	for _, name := range []string{"zebra", "weight_decay", "abc", "size", "y", "rate", "--test", "--foo", ""} {
		const want = "; the choices are --out, --set, add, axis, center, epsilon, fused, momentum, name, relu, renorm, scale, trainable, type, x"
		if got := Hint(name, choices); got != want {
			t.Errorf("Hint(%q) = %q", name, got)
		}
	}
}

func TestALongListIsCut(t *testing.T) {
	var columns []string
	for i := range 5000 {
		columns = append(columns, fmt.Sprintf("col_%04d", i))
	}
	if got := Hint("label", columns); !strings.HasSuffix(got, "col_0098, col_0099 and 4900 more") {
		t.Errorf("got %q", got)
	}
}
