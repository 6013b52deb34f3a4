package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// mpich5Variable names an MPICH that has the standard ABI beside its own.
const mpich5Variable = "TRAINHOST_TEST_MPICH5"

func compileC(t *testing.T, source, compiler string, args ...string) {
	t.Helper()
	tooltest.Need(t, compiler)
	cmd := exec.CommandContext(t.Context(), compiler, append(args, "-x", "c", "-")...)
	cmd.Env = append(os.Environ(), "OMPI_CC=cc", "MPICH_CC=cc") // conda's wrappers want its own compiler
	cmd.Stdin = strings.NewReader(source)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// assertion returns C that compiles only if the header agrees with the ABI.
func (a mpiABI) assertion(header string) string {
	handles := fmt.Sprintf("(long)MPI_COMM_WORLD == %d && (long)MPI_BYTE == %d && (long)MPI_ERRORS_RETURN == %d",
		a.world, a.byteType, a.errorsReturn)
	if a == openMPIABI {
		handles = fmt.Sprintf("(void *)MPI_COMM_WORLD == &%s && (void *)MPI_BYTE == &%s && (void *)MPI_ERRORS_RETURN == &%s",
			openMPIWorld, openMPIByte, openMPIErrorsReturn)
	}
	return fmt.Sprintf(`#include <%s>
_Static_assert(%s && (long)MPI_STATUS_IGNORE == %d && MPI_ANY_SOURCE == %d && MPI_THREAD_FUNNELED == %d && MPI_SUCCESS == 0 &&
	MPI_MAX_ERROR_STRING <= %d && MPI_MAX_LIBRARY_VERSION_STRING <= %d && sizeof(MPI_Request) <= sizeof(void *), "a constant differs");
`, header, handles, a.statusIgnore, a.anySource, a.threadFunneled, maxErrorString, maxVersion)
}

func TestMPIConstantsMatchHeaders(t *testing.T) {
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		abi := mpichABI
		if launcher.IsOpenMPI {
			abi = openMPIABI
		}
		compileC(t, abi.assertion("mpi.h"), launcher.Program(t, "mpicc"), "-fsyntax-only")
	})
	t.Run("standard", func(t *testing.T) {
		compileC(t, standardABI.assertion("mpi_abi.h"), "cc", "-fsyntax-only", "-I", filepath.Join(tooltest.Home(t, mpich5Variable), "include"))
	})
}

// Libraries that cannot be installed here are stood in for by one that gives their name.
func TestIdentifyABI(t *testing.T) {
	if native.Supported != nil {
		t.Skip(native.Supported)
	}
	path := filepath.Join(t.TempDir(), "named.so")
	compileC(t, `#include <string.h>
static char name[200];
int `+mptStatusIgnore+`;
void rename_library(char *to) { strcpy(name, to); }
int MPI_Get_library_version(char *version, int *length) { *length = strlen(strcpy(version, name)); return 0; }
`, "cc", "-shared", "-fPIC", "-o", path)
	handle, err := native.Open(path, false)
	tooltest.Check(t, err)
	symbol := func(name string) uintptr {
		address, err := native.Symbol(handle, name)
		tooltest.Check(t, err)
		return address
	}
	mpt := mptABI
	mpt.statusIgnore = symbol(mptStatusIgnore)
	l := mpiLibrary{libraryVersion: mpiFunction{address: symbol("MPI_Get_library_version")}}
	for name, want := range map[string]mpiABI{
		"MVAPICH2 Version      :\t2.3.7\n":                            mpichABI,
		"MPI VERSION    : CRAY MPICH version 7.7.10 (ANL base 3.2)\n": mpichABI,
		"Intel(R) MPI Library 2021.6 for Linux* OS\n":                 mpichABI,
		"HPE HMPT 2.23  08/26/20 02:59:48-root":                       mpichABI,
		"HPE MPT 2.23  08/26/20 02:54:49-root":                        mpt,
		"MPIwrapper 2.2.2, using\nMPICH Version: 4.0":                 {},
	} {
		text := []byte(name + "\x00")
		native.Call(symbol("rename_library"), uintptr(unsafe.Pointer(&text[0])))
		got, err := l.identifyABI(handle)
		if got != want || (want == mpiABI{}) != strings.Contains(fmt.Sprint(err), `it is "MPIwrapper 2.2.2, using"`) {
			t.Errorf("%q: got %+v and %v", name, got, err)
		}
	}
}
