package pjrt

import (
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"unsafe"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// JAX's library comes without a header. But given arguments of size 0, it names the struct and the least size that it takes.
func TestACurrentLibraryAcceptsOurSizes(t *testing.T) {
	library, err := load(tooltest.CUDA(t), nil)
	must(t, err)
	if !library.IsForGPUs() {
		t.Error("XLA's CUDA library would get none of a GPU's options")
	}
	refusal := regexp.MustCompile(`^Unexpected PJRT_(\w+?)(?:_Args)? size: expected (\d+)`)
	check := func(f capiFunction, args unsafe.Pointer, name string, ours any) {
		err := library.takeError(invoke(library.table.Functions[f], args))
		match := refusal.FindStringSubmatch(fmt.Sprint(err))
		if match == nil || match[1] != name {
			t.Fatalf("function %d is not that of %s: %v", f, name, err)
		}
		if size, _ := strconv.Atoi(match[2]); size > int(reflect.TypeOf(ours).Size()) {
			t.Errorf("%s needs %d bytes, which is more than %T has", name, size, ours)
		}
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	for name, f := range functions {
		if f != errorDestroy && f != errorMessage { // which return nothing
			check(f, unsafe.Pointer(pin(&pinner, new([32]uintptr))), name, mirrors[name+"_Args"].ours)
		}
	}
	execute := sized(&executeArgs{Options: pin(&pinner, &executeOptions{})})
	check(loadedExecutableExecute, unsafe.Pointer(pin(&pinner, execute)), "ExecuteOptions", executeOptions{})
}
