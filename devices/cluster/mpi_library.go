package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// mpiABI holds the values of mpi.h that differ between implementations.
type mpiABI struct {
	world, byteType, errorsReturn, statusIgnore uintptr
	anySource                                   int
}

// Both ABIs agree on these, or have no more.
const (
	threadFunneled = 1
	maxErrorString = 512
	maxVersion     = 8192
)

// Open MPI's handles are the addresses of its variables.
const (
	openMPIWorld        = "ompi_mpi_comm_world"
	openMPIByte         = "ompi_mpi_byte"
	openMPIErrorsReturn = "ompi_mpi_errors_return"
	openMPIAnySource    = -1
)

// MPICH's handles are constants, which Intel MPI, MVAPICH and Cray MPICH share.
var (
	mpichABI    = mpiABI{world: 0x44000000, byteType: 0x4c00010d, errorsReturn: 0x54000001, statusIgnore: 1, anySource: -2}
	mpichFamily = regexp.MustCompile(`MPICH|Intel\(R\) MPI`)
)

// mpiFunction is an entry point that returns an MPI error code.
type mpiFunction struct {
	name    string
	address uintptr
}

type mpiLibrary struct {
	mpiABI
	path string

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
		l := &mpiLibrary{path: path}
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
	if world, missing := native.Symbol(handle, openMPIWorld); missing == nil {
		l.mpiABI = mpiABI{
			world:        world,
			byteType:     find(openMPIByte).address,
			errorsReturn: find(openMPIErrorsReturn).address,
			anySource:    openMPIAnySource,
		}
		return err
	}
	version, length := make([]byte, maxVersion), new(int32)
	if err := l.call(l.libraryVersion, uintptr(unsafe.Pointer(&version[0])), uintptr(unsafe.Pointer(length))); err != nil {
		return err
	}
	if l.mpiABI = mpichABI; !mpichFamily.Match(version) {
		return errors.New("it has neither Open MPI's ABI nor MPICH's")
	}
	return nil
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
