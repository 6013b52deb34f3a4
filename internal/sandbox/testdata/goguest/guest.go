// A guest with Go's whole runtime, which tries what a plugin must not get away with.
package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

var hoarded [][]byte

func main() {}

//go:wasmexport crash
func crash(i int32) {
	hoarded[i] = nil
}

//go:wasmexport trainhost_describe
func describe() {}

//go:wasmexport trainhost_call
func call(uint32) {}

//go:wasmexport explore
func explore() {
	_, readErr := os.ReadDir("/")
	fmt.Println("files:", readErr == nil, os.WriteFile("file", nil, 0o600) == nil)
	fmt.Println("environment:", os.Environ(), os.Args)
	time.Sleep(25 * time.Hour)
	fmt.Println("after a sleep:", time.Now().UTC().Format(time.DateOnly))
}

//go:wasmexport random
func random() uint64 { return rand.Uint64() }

//go:wasmexport hoard
func hoard() {
	for {
		hoarded = append(hoarded, make([]byte, 1<<20))
	}
}
