package architectures

// How the language models are written for llama.cpp. That has each family's formulas built in, so a setting that it lacks is refused.

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

// ggufFile is the file of one of llama.cpp's architectures, whose name starts each key of its settings.
type ggufFile struct {
	guest.GGUFFile
	architecture string
}

func newGGUFFile(file guest.GGUFFile, architecture string) ggufFile {
	file.Set("general.architecture", architecture)
	return ggufFile{file, architecture}
}

func (f ggufFile) set(key string, value any) { f.Set(f.architecture+"."+key, value) }

// add stores a module's weight under llama.cpp's name, and its bias if it has one.
func (f ggufFile) add(name string, m module, hasBias bool) { f.addRows(name, m, hasBias, nil) }

// addRows is add with the outputs in another order.
func (f ggufFile) addRows(name string, m module, hasBias bool, rows []int) {
	f.Add(guest.GGUFTensor{Name: name + ".weight", Variable: m.at("weight").path, Rows: rows})
	if hasBias {
		f.Add(guest.GGUFTensor{Name: name + ".bias", Variable: m.at("bias").path, Rows: rows})
	}
}

func ggufBlock(layer int) string { return fmt.Sprintf("blk.%d.", layer) }

// ggufOutput adds the head. Without one, llama.cpp uses the embeddings.
func (d decoder) ggufOutput(f ggufFile) {
	if !d.TieEmbeddings {
		f.add("output", root("lm_head"), false)
	}
}

func cannotExpress(format string, args ...any) {
	guest.Fail("llama.cpp cannot run this model with %s; export it with --format hf", fmt.Sprintf(format, args...))
}

func (a activation) mustBeAmong(names ...activation) {
	if !slices.Contains(names, a) {
		cannotExpress("the activation %s", string(a))
	}
}
