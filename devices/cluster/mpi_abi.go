package cluster

import (
	"bytes"
	"fmt"
	"regexp"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// mpiABI holds the values of mpi.h that differ between implementations.
type mpiABI struct {
	world, byteType, errorsReturn, statusIgnore uintptr
	anySource                                   int
	threadFunneled                              int32
}

// No ABI has longer strings.
const (
	maxErrorString = 512
	maxVersion     = 8192
)

var (
	// standardABI is that of MPI 5.
	standardABI = mpiABI{world: 0x101, byteType: 0x247, errorsReturn: 0x143, anySource: -1, threadFunneled: 1024}

	// Intel MPI, MVAPICH, Cray MPICH and HPE's HMPT share MPICH's.
	mpichABI    = mpiABI{world: 0x44000000, byteType: 0x4c00010d, errorsReturn: 0x54000001, statusIgnore: 1, anySource: -2, threadFunneled: 1}
	mpichFamily = regexp.MustCompile(`MPICH|MVAPICH|Intel\(R\) MPI|HPE HMPT`)

	// These two lack the values that are addresses of the variables below.
	openMPIABI = mpiABI{anySource: -1, threadFunneled: 1}
	mptABI     = mpiABI{world: 1, byteType: 27, errorsReturn: 2, anySource: -2, threadFunneled: 1}
)

const (
	openMPIWorld        = "ompi_mpi_comm_world"
	openMPIByte         = "ompi_mpi_byte"
	openMPIErrorsReturn = "ompi_mpi_errors_return"
	mptStatusIgnore     = "mpi_sgi_status_ignore"
)

// identifyABI makes only the calls that take no handle and may come before MPI_Init.
func (l *mpiLibrary) identifyABI(handle uintptr) (mpiABI, error) {
	variable := func(name string) uintptr {
		address, _ := native.Symbol(handle, name) // 0 if it is missing
		return address
	}
	// This comes first, since a library with the standard ABI keeps its maker's name and symbols.
	if query := (mpiFunction{"MPI_Abi_get_version", variable("MPI_Abi_get_version")}); query.address != 0 {
		major, minor := new(int32), new(int32)
		switch err := l.call(query, uintptr(unsafe.Pointer(major)), uintptr(unsafe.Pointer(minor))); {
		case err != nil:
			return mpiABI{}, err
		case *major == 1:
			return standardABI, nil
		case *major > 1:
			return mpiABI{}, fmt.Errorf("it has version %d of the standard ABI, and only version 1 is known", *major)
		}
	}
	abi := openMPIABI
	abi.world, abi.byteType, abi.errorsReturn = variable(openMPIWorld), variable(openMPIByte), variable(openMPIErrorsReturn)
	if abi.world != 0 && abi.byteType != 0 && abi.errorsReturn != 0 {
		return abi, nil
	}
	name, err := l.name()
	if err != nil {
		return mpiABI{}, err
	}
	abi = mptABI
	switch abi.statusIgnore = variable(mptStatusIgnore); {
	case mpichFamily.Match(name):
		return mpichABI, nil
	case bytes.HasPrefix(name, []byte("HPE MPT")) && abi.statusIgnore != 0:
		return abi, nil
	}
	return mpiABI{}, fmt.Errorf("it is %.80q, whose ABI is not that of Open MPI, MPICH, HPE MPT or MPI 5", name)
}

// name returns the first line of the library's version. Later ones may name any library, as in a wrapper's or in the options of a build.
func (l *mpiLibrary) name() ([]byte, error) {
	version, length := make([]byte, maxVersion), new(int32)
	err := l.call(l.libraryVersion, uintptr(unsafe.Pointer(&version[0])), uintptr(unsafe.Pointer(length)))
	return version[:bytes.IndexAny(append(version, 0), "\n\x00")], err
}
