package suggest

import "testing"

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
