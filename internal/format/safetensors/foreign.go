package safetensors

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
)

// AdapterFile is the name that PEFT gives an adapter's weights.
const AdapterFile = "adapter_model.safetensors"

// What people have in place of safetensors. Each completes the sentence "this is ...".
var (
	errPickle = errors.New("a PyTorch pickle, which can run code when it is loaded, so it is refused; if you trust it, convert it: " +
		"load the model in transformers and call save_pretrained, " +
		"or call safetensors.torch.save_file(torch.load(FILE, weights_only=True), \"model.safetensors\")")
	errGGUF = errors.New("a GGUF file, which is made for inference and is not read; " +
		"use the safetensors weights of the model that it was converted from")
	errOtherFramework = errors.New("a file of TensorFlow, Flax or ONNX, which is not read; save the weights as safetensors")
	errAdapter        = errors.New("a PEFT adapter, not a whole model; use the base model that adapter_config.json names, " +
		"or merge the two with PEFT's merge_and_unload and save_pretrained")
)

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(path.Ext(name)))
}

func isPickleName(name string) bool {
	return hasExtension(name, ".bin", ".pt", ".pth", ".ckpt", ".pkl")
}

// diagnoseFormat says which other format of weights a file has, or returns nil.
func diagnoseFormat(file string) error {
	head, _ := files.ReadBounded(file, lengthBytes)
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	// A pickle starts with 0x80 and its protocol. So can the length of a header, but that ends in zeros and then a brace.
	isPickle := len(head) > lengthBytes && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 && head[lengthBytes] != '{'
	switch {
	case starts("PK\x03\x04") && hasExtension(file, ".npz", ".zip", ".keras"):
		return errors.New("this is a zip archive, which is not read as weights; save its arrays as safetensors")
	case isPickle, starts("PK\x03\x04"):
		return fmt.Errorf("this is %w", errPickle)
	case starts("GGUF"):
		return fmt.Errorf("this is %w", errGGUF)
	case starts("\x89HDF"):
		return fmt.Errorf("this is %w", errOtherFramework)
	}
	return nil
}

// ExplainAbsence says what is wrong with a folder that has the named files, but neither WeightsFile nor IndexFile.
// The error reads as a sentence about the folder, which it leaves out.
func ExplainAbsence(names []string) error {
	kinds := []struct {
		matches func(name string) bool
		what    error
	}{
		{func(name string) bool { return name == AdapterFile || name == "adapter_model.bin" }, errAdapter},
		{
			func(name string) bool { return hasExtension(name, ".safetensors") },
			errors.New("under another name; rename it, or if it is a shard, get the index and all the other shards"),
		},
		{func(name string) bool { return strings.HasPrefix(name, "pytorch_model") }, errPickle},
		{func(name string) bool { return hasExtension(name, ".gguf") }, errGGUF},
		{func(name string) bool { return hasExtension(name, ".h5", ".msgpack", ".onnx") }, errOtherFramework},
		{func(name string) bool { return isPickleName(name) && name != "training_args.bin" }, errPickle},
	}
	for _, kind := range kinds {
		if i := slices.IndexFunc(names, kind.matches); i >= 0 {
			return fmt.Errorf("has no %s: %.200q is %w", WeightsFile, names[i], kind.what)
		}
	}
	return fmt.Errorf("has neither %s nor %s; choose a model that was saved with its weights", WeightsFile, IndexFile)
}
