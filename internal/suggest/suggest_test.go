package suggest

import "testing"

func TestHint(t *testing.T) {
	choices := []string{"momentum", "epsilon"}
	for name, want := range map[string]string{
		"momentun": `; did you mean "momentum"?`,
		"EPSILON":  `; did you mean "epsilon"?`,
		"axis":     "; the choices are epsilon, momentum",
	} {
		if got := Hint(name, choices); got != want {
			t.Errorf("Hint(%q) = %q, want %q", name, got, want)
		}
	}
}
