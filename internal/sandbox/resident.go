package sandbox

import (
	"bytes"
	"slices"
	"sync"
)

// resident holds the code of the trusted modules, which are few, for the life of the process. Every run and every opened model
// loads the stock module, and checking and linking it takes longer than a small job does. Instances still share nothing.
var resident struct {
	sync.Mutex
	modules []residentModule
}

type residentModule struct {
	wasm  []byte
	funcs *HostFunc
	code  *compiled
}

// findResident needs the lock. It returns a negative index for a module that is not resident.
func findResident(wasm []byte) int {
	return slices.IndexFunc(resident.modules, func(m residentModule) bool { return bytes.Equal(m.wasm, wasm) })
}

// residentCode returns that module's resident code if it is linked to the runtime's host functions, or else nil.
func (r *Runtime) residentCode(wasm []byte) *compiled {
	resident.Lock()
	defer resident.Unlock()
	i := findResident(wasm)
	if i < 0 || resident.modules[i].funcs != r.funcs {
		return nil
	}
	return resident.modules[i].code
}

// makeResident does nothing if the module has resident code already.
func (r *Runtime) makeResident(wasm []byte, code *compiled) {
	resident.Lock()
	defer resident.Unlock()
	if findResident(wasm) < 0 {
		code.isResident = true
		resident.modules = append(resident.modules, residentModule{wasm, r.funcs, code})
	}
}
