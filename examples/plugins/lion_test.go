package plugins_test

import (
	"bytes"
	"testing"

	"github.com/trainhost/trainhost/host"
)

func TestLionTrainsToTheSameBitsInGoAndRust(t *testing.T) {
	t.Parallel()
	model := func(dir string) []byte {
		return read(t, train(t, dir, build(t, dir), host.Set("train.steps=100")), "model.safetensors")
	}
	if !bytes.Equal(model("lion"), model("lion-go")) {
		t.Error("the two saved models differ")
	}
}

func TestLionIsUnder40Lines(t *testing.T) {
	for _, source := range []string{"lion/src/lib.rs", "lion-go/lion.go"} {
		if lines := bytes.Count(read(t, source), []byte("\n")); lines >= 40 {
			t.Errorf("%s has %d lines", source, lines)
		}
	}
}
