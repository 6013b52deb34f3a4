package plugin

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
)

func TestAnArchitecturesDescriptionIsChecked(t *testing.T) {
	const causal = `"tasks": ["causal_lm"], "class_names": {"causal_lm": "A"}`
	for fields, want := range map[string]string{
		causal + `, "base_prefix": "model.text"`: "",
		`"tasks": []`:                            "it has no task",
		`"tasks": ["translation"]`:               `the task "translation", which is not causal_lm or classification`,
		`"tasks": ["causal_lm"]`:                 `"" cannot name the class for causal_lm`,
		`"tasks": ["classification"], "class_names": {"classification": "A"}`: "so it needs the int option num_labels",
		causal + `, "base_prefix": "model."`:                                  `"model." cannot name a base prefix`,
		causal + `, "positions_option": "length"`:                             "it has no int option of that name",
		causal + `, "reserved_positions": -1`:                                 "its reserved_positions is negative",
		causal + `, "kind": "layer"`:                                          "tasks, which are for architectures, but its kind is layer",
	} {
		var d abi.Description
		if err := json.Unmarshal([]byte(`{"components": [{"name": "a", "kind": "architecture", `+fields+`}]}`), &d); err != nil {
			t.Fatal(err)
		}
		if err := checkDescription(&d); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestADottedNameIsNoPathOrGlob(t *testing.T) {
	for _, name := range []string{"", ".", "a..b", ".a", "a/b", "a:b", "a.*", "a.b\n", strings.Repeat("a.", 256) + "a"} {
		if CheckDottedName("a variable", name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}
