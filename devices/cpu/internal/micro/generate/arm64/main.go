// Command arm64 writes package micro's NEON assembly, one kernel a file. Each kernel keeps its one
// argument in R0, and finds the fields by the names in go_asm.h.
package main

import (
	"log"

	"github.com/trainhost/trainhost/devices/cpu/internal/neon"
)

func main() {
	for name, write := range map[string]func(*neon.File){
		"multiply": multiply, "move": move, "transpose": transpose, "transform": transform,
	} {
		var f neon.File
		write(&f)
		if err := f.Save(name + "_arm64.s"); err != nil {
			log.Fatal(err)
		}
	}
}

func begin(f *neon.File, name, formula string, locals int) {
	f.Function(name+"NEON", formula, locals, 8)
	f.Op("MOVD p+0(FP), R0")
}
