package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// The names under which each family's library is installed. Debian's own MPICH comes after those that a user has chosen.
var (
	openMPINames  = versioned("libmpi", 40)
	spectrumNames = versioned("libmpi_ibm", 3)
	mpichNames    = slices.Concat(versioned("libmpi", 12, 0), versioned("libmpich", 12), versioned("libmpi_cray", 12))
	standardNames = versioned("libmpi_abi", 1)
	mptNames      = []string{"libmpi.so"}
)

func versioned(library string, versions ...int) (names []string) {
	format := "%s.so.%d"
	if runtime.GOOS == "darwin" {
		format = "%s.%d.dylib"
	}
	for _, version := range versions {
		names = append(names, fmt.Sprintf(format, library, version))
	}
	return names
}

// libraries lists those to try, given the names that the launcher suggests.
func (p process) libraries(suggested []string) (paths []string) {
	var names []string
	switch choice := p.getenv(mpiVariable); choice {
	case "":
		for _, name := range slices.Concat(suggested, openMPINames, mpichNames, standardNames) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	case "openmpi":
		names = openMPINames
	case "mpich":
		names = mpichNames
	default:
		return []string{choice}
	}
	// A launcher from conda or pip has its library beside it, where the system's loader does not look.
	for _, name := range names {
		path := filepath.Join(p.launcherLibraries, name)
		if _, err := os.Stat(path); err == nil && p.launcherLibraries != "" {
			paths = append(paths, path)
		}
	}
	// The name of Cray MPICH's library depends on the compiler, but for this link.
	if dir := p.getenv("CRAY_MPICH_DIR"); dir != "" && names[0] == mpichNames[0] {
		paths = append(paths, filepath.Join(dir, "lib", "libmpi.so"))
	}
	return append(paths, names...)
}

// mpiFunction is an entry point that returns an MPI error code.
type mpiFunction struct {
	name    string
	address uintptr
}

type mpiLibrary struct {
	mpiABI
	path   string
	loaded uintptr

	initThread, finalize, setErrhandler, commRank, commSize mpiFunction
	isend, irecv, test, errorString, libraryVersion         mpiFunction
	// schedYield comes from the C library.
	schedYield mpiFunction
}

// loadMPI opens the first of paths that exists.
func loadMPI(paths []string) (*mpiLibrary, error) {
	if native.Supported != nil {
		return nil, native.Supported
	}
	var causes []string
	for _, path := range paths {
		handle, err := native.Open(path, true)
		if err != nil {
			causes = append(causes, err.Error())
			continue
		}
		l := &mpiLibrary{path: path, loaded: handle}
		if err := l.bind(handle); err != nil {
			return nil, fmt.Errorf("cannot use %s as an MPI library: %w; set %s to openmpi, mpich or another path", path, err, mpiVariable)
		}
		return l, nil
	}
	return nil, fmt.Errorf("cannot load an MPI library; install the launcher's, or set %s to its path:\n%s",
		mpiVariable, strings.Join(causes, "\n"))
}

func (l *mpiLibrary) bind(handle uintptr) (err error) {
	find := func(name string) mpiFunction {
		address, missing := native.Symbol(handle, name)
		if missing != nil && err == nil {
			err = fmt.Errorf("it has no %s", name)
		}
		return mpiFunction{name, address}
	}
	l.initThread, l.finalize, l.setErrhandler = find("MPI_Init_thread"), find("MPI_Finalize"), find("MPI_Comm_set_errhandler")
	l.commRank, l.commSize = find("MPI_Comm_rank"), find("MPI_Comm_size")
	l.isend, l.irecv, l.test = find("MPI_Isend"), find("MPI_Irecv"), find("MPI_Test")
	l.errorString, l.libraryVersion, l.schedYield = find("MPI_Error_string"), find("MPI_Get_library_version"), find("sched_yield")
	if err != nil {
		return err
	}
	l.mpiABI, err = l.identifyABI(handle)
	return err
}

//go:uintptrescapes
func (l *mpiLibrary) call(f mpiFunction, args ...uintptr) error {
	code := int32(native.Call(f.address, args...))
	if code == 0 {
		return nil
	}
	text, length := make([]byte, maxErrorString), new(int32)
	if int32(native.Call(l.errorString.address, uintptr(code), uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(length)))) != 0 {
		return fmt.Errorf("%s failed with code %d", f.name, code)
	}
	text, _, _ = bytes.Cut(text, []byte{0})
	return fmt.Errorf("%s failed: %s", f.name, text)
}
