package sandbox

import (
	"bytes"
	"sync"
)

// resident holds the code of the first trusted module for the life of the process. Every run and every opened model loads
// the stock module, and checking and linking it takes longer than a small job does. Instances still share nothing.
var resident struct {
	sync.Mutex
	wasm  []byte
	funcs *HostFunc
	code  *compiled
}

// residentCode returns the resident code if it is that module's, linked to the runtime's host functions, or else nil.
func (r *Runtime) residentCode(wasm []byte) *compiled {
	resident.Lock()
	defer resident.Unlock()
	if resident.funcs != r.funcs || !bytes.Equal(resident.wasm, wasm) {
		return nil
	}
	return resident.code
}

// makeResident does nothing if some code is resident already.
func (r *Runtime) makeResident(wasm []byte, code *compiled) {
	resident.Lock()
	defer resident.Unlock()
	if resident.code == nil {
		code.isResident = true
		resident.wasm, resident.funcs, resident.code = wasm, r.funcs, code
	}
}
