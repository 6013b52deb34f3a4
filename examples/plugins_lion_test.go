package examples_test

import (
	"bytes"
	"testing"

	"github.com/trainhost/trainhost/host"
)

func TestLionTrainsToTheSameBitsInGoAndRust(t *testing.T) {
	t.Parallel()
	model := func(dir string) []byte {
		return fileContent(t, trainWithPlugin(t, dir, buildPlugin(t, dir), host.Set("train.steps=100")), "model.safetensors")
	}
	if !bytes.Equal(model("plugins/lion"), model("plugins/lion-go")) {
		t.Error("the two saved models differ")
	}
}

func TestLionIsUnder40Lines(t *testing.T) {
	for _, source := range []string{"plugins/lion/src/lib.rs", "plugins/lion-go/lion.go"} {
		if lines := bytes.Count(fileContent(t, source), []byte("\n")); lines >= 40 {
			t.Errorf("%s has %d lines", source, lines)
		}
	}
}
