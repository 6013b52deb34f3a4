//go:build asmgen

// Command asmgen writes the assembly of packages micro and loop: AVX2 and AVX-512 with the avo library (avx*.go), and NEON with
// a small writer of its own (neon*.go). `go generate ./devices/cpu/...` runs it once for each file, in that file's folder:
//
//	asmgen FILE
//
// It imports neither package, so it still builds when their assembly is broken. No other binary links it or avo.
// Its files need the build tag asmgen, which spares every `go test ./...` the compiling of avo's tables.
package main

import (
	"flag"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	asm "github.com/mmcloughlin/avo/build"
)

// avxFiles add their kernels to avo's global context, which holds one file.
var avxFiles = map[string]func(){
	"multiply_amd64.s":         atBothWidths(avxMultiply),
	"inner_amd64.s":            avxInner,
	"sweep_amd64.s":            avxSweep,
	"move_amd64.s":             atBothWidths(avxMove),
	"transpose_amd64.s":        avxTranspose,
	"lanewise_amd64.s":         atBothWidths(avxLanewise),
	"shuffle_amd64.s":          avxShuffle,
	"transform_amd64.s":        atBothWidths(avxTransform),
	"pool_amd64.s":             avxPool,
	"noise_amd64.s":            avxNoise,
	"bf16_amd64.s":             avxBF16,
	"bf16_pack_amd64.s":        avxBF16Pack,
	"interpreter_avx2_amd64.s": avxInterpreter,
}

var neonFiles = map[string]func(*neonFile){
	"multiply_arm64.s":         neonMultiply,
	"sweep_arm64.s":            neonSweep,
	"move_arm64.s":             neonMove,
	"transpose_arm64.s":        neonTranspose,
	"transform_arm64.s":        neonTransform,
	"pool_arm64.s":             neonPool,
	"interpreter_neon_arm64.s": neonInterpreter,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: asmgen FILE")
	}
	name := os.Args[1]
	switch {
	case avxFiles[name] != nil:
		setAvoFlag("out", name)
		avxFiles[name]()
		asm.Generate()
	case neonFiles[name] != nil:
		var f neonFile
		neonFiles[name](&f)
		if err := f.Save(name); err != nil {
			log.Fatal(err)
		}
	default:
		known := slices.Concat(slices.Sorted(maps.Keys(avxFiles)), slices.Sorted(maps.Keys(neonFiles)))
		log.Fatalf("asmgen has no file %q; the choices are %s", name, strings.Join(known, ", "))
	}
}

// setAvoFlag names one of avo's outputs, which its global context takes only from flags.
func setAvoFlag(name, path string) {
	if err := flag.Set(name, path); err != nil {
		log.Fatal(err)
	}
}
