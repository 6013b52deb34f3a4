package guard

import "fmt"

// A quota bounds something that a module declares. wazero allocates for a
// count before it reads what is counted, so all are checked here first.
//
// The last four bound wazero's compiler. For one function it takes up to 4,000 bytes
// for each byte of code, some 200 for each variable at each branch, and time that
// grows with the square of the branches. For scale, the largest function in 9 MB of
// Go's standard library has 81 KB of code, 6,000 branches and a product of 135,000.
type quota int

const (
	quotaTypes quota = iota
	quotaImports
	quotaFunctions
	quotaTables
	quotaTableSlots
	quotaGlobals
	quotaExports
	quotaSegments
	quotaElements
	quotaLocals
	quotaParameters
	quotaFunctionLocals
	quotaFunctionSize
	quotaBranches
	quotaComplexity
	quotaCompilerWork
	quotaCount
)

var quotas = [quotaCount]struct {
	what  string
	limit uint64
}{
	quotaTypes:          {"types", 10_000},
	quotaImports:        {"imports", 1000},
	quotaFunctions:      {"functions", 100_000},
	quotaTables:         {"tables", 16},
	quotaTableSlots:     {"table slots", 1_000_000},
	quotaGlobals:        {"globals", 10_000},
	quotaExports:        {"exports", 10_000},
	quotaSegments:       {"segments", 200_000},
	quotaElements:       {"table elements", 1_000_000},
	quotaLocals:         {"locals", 5_000_000},
	quotaParameters:     {"parameters or results in one function", 128},
	quotaFunctionLocals: {"locals in one function", 50_000},
	quotaFunctionSize:   {"bytes of code in one function", 128 << 10},
	quotaBranches:       {"branches and calls in one function", 25_000},
	quotaComplexity:     {"variables times branches in one function", 4_000_000},
	quotaCompilerWork:   {"units of work for the compiler", 3_000_000_000},
}

func (w *rewriter) limit(q quota) uint64 { return uint64(min(float64(quotas[q].limit)*w.scale, 1<<62)) }

// allow fails unless n is within the quota.
func (w *rewriter) allow(q quota, n uint64) {
	if limit := w.limit(q); n > limit {
		w.fail(fmt.Errorf("the module has %d %s, and the limit is %d; that limit grows with --max-module-size", n, quotas[q].what, limit))
	}
}

// spend counts n more against a quota for the whole module.
func (w *rewriter) spend(q quota, n uint64) {
	w.spent[q] += n
	w.allow(q, w.spent[q])
}

// each reads the length of a vector, counts it against q, and calls decode for each item until one fails.
func (w *rewriter) each(q quota, decode func()) uint32 {
	count := w.u32()
	w.spend(q, uint64(count))
	for i := uint32(0); i < count && w.err == nil; i++ {
		decode()
	}
	return count
}
