package pjrt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
	"github.com/trainhost/trainhost/internal/safetext"
)

// The capi files call a PJRT library through its C API, without cgo. The library exports a table of functions. Each takes one
// struct of arguments, which starts with its own size, and returns an error object or nothing.

// The library must have this major version of the API, and at least this minor one.
const majorVersion, oldestMinorVersion = 0, 55

// capiLibrary is a loaded PJRT library. It is safe for concurrent use.
type capiLibrary struct {
	table *capiTable
	// cudaToolkit is the folder in which XLA's CUDA library looks first for ptxas and libdevice.
	cudaToolkit string
}

// initializedLibraries also guards the signal handlers and the environment while a library starts.
var initializedLibraries struct {
	sync.Mutex
	tables []*capiTable
}

// loadLibrary loads and initializes the library at path, once for the process.
func loadLibrary(path string) (*capiLibrary, error) {
	initializedLibraries.Lock()
	defer initializedLibraries.Unlock()
	defer native.KeepSignals()()
	// XLA reads this as it loads. It logs errors that it also returns, so only fatal ones are left on.
	const logLevel, onlyFatal = "TF_CPP_MIN_LOG_LEVEL", "3"
	if err := os.Setenv(logLevel, cmp.Or(os.Getenv(logLevel), onlyFatal)); err != nil {
		return nil, err
	}
	t, err := openTable(path)
	if err == nil {
		err = t.check()
	}
	if err != nil {
		return nil, err
	}
	l := &capiLibrary{table: t}
	if !slices.Contains(initializedLibraries.tables, t) {
		if err := callAPI(l, pluginInitialize, &argsHeader{}); err != nil {
			return nil, fmt.Errorf("it failed to initialize: %w", err)
		}
		initializedLibraries.tables = append(initializedLibraries.tables, t)
	}
	return l, nil
}

func (t *capiTable) check() error {
	if t == nil || t.StructSize < unsafe.Offsetof(t.Functions) {
		return errors.New("it is not a PJRT library: GetPjrtApi returns no API")
	}
	if v := t.Version; v.MajorVersion != majorVersion || v.MinorVersion < oldestMinorVersion {
		return fmt.Errorf("it has PJRT API %d.%d, and this host needs %d.%d or a later %[3]d.x",
			v.MajorVersion, v.MinorVersion, majorVersion, oldestMinorVersion)
	}
	if t.StructSize < unsafe.Sizeof(*t) || slices.Contains(t.Functions[:], 0) {
		return errors.New("its PJRT API lacks functions that its version promises")
	}
	return nil
}

// Version returns the library's version of the API.
func (l *capiLibrary) Version() string {
	return fmt.Sprintf("%d.%d", l.table.Version.MajorVersion, l.table.Version.MinorVersion)
}

// IsForGPUs reports whether the library is one of XLA's for GPUs, which is needed before a client can tell its platform.
func (l *capiLibrary) IsForGPUs() bool {
	for extension := l.table.ExtensionStart; extension != nil; extension = extension.Next {
		if extension.Type == extensionGPUCustomCall {
			return true
		}
	}
	return false
}

// sized fills in the header that a struct starts with.
func sized[T any](args *T) *T {
	(*argsHeader)(unsafe.Pointer(args)).StructSize = unsafe.Sizeof(*args)
	return args
}

// sendAPI calls a function and returns its raw result. The caller pins what args points to.
func sendAPI[T any](l *capiLibrary, f capiFunction, args *T) uintptr {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(args)
	return invoke(l.table.Functions[f], unsafe.Pointer(sized(args)))
}

// callAPI calls a function that can fail.
func callAPI[T any](l *capiLibrary, f capiFunction, args *T) error {
	return l.takeError(sendAPI(l, f, args))
}

// takeError copies and releases the library's error, if there is one.
func (l *capiLibrary) takeError(failure uintptr) error {
	if failure == 0 {
		return nil
	}
	defer sendAPI(l, errorDestroy, &objectArgs{Object: failure})
	message := &textArgs{Object: failure}
	sendAPI(l, errorMessage, message)
	code := &errorCodeArgs{Error: failure}
	sendAPI(l, errorGetCode, code) // it fails only for arguments of the wrong size
	if code.Code == resourceExhausted {
		return &outOfMemoryError{message: message.copy()}
	}
	return errors.New(message.copy())
}

// outOfMemoryError is what a library returns when a device is full.
type outOfMemoryError struct{ message string }

func (e *outOfMemoryError) Error() string {
	summary, _, _ := strings.Cut(e.message, "\n") // a list of all buffers may follow
	return "the device's memory is full (" + safetext.Line(summary) + "); lower train.batch_size and raise train.accumulate, " +
		"set train.recompute=true, or end the other programs that use the device"
}

func (a *textArgs) copy() string { return string(unsafe.Slice(a.Text, a.Size)) }

func (l *capiLibrary) text(f capiFunction, object uintptr) (string, error) {
	args := &textArgs{Object: object}
	if err := callAPI(l, f, args); err != nil {
		return "", err
	}
	return args.copy(), nil
}

// await waits for an event and releases it.
func (l *capiLibrary) await(event uintptr) error {
	return cmp.Or(callAPI(l, eventAwait, &objectArgs{Object: event}), callAPI(l, eventDestroy, &objectArgs{Object: event}))
}

// pin keeps an object in place for the library.
func pin[T any](pinner *runtime.Pinner, object *T) *T {
	pinner.Pin(object)
	return object
}

// pinSlice pins the elements of a slice and returns the first, or nil if there are none.
func pinSlice[T any](pinner *runtime.Pinner, elements []T) *T {
	if len(elements) == 0 {
		return nil
	}
	return pin(pinner, &elements[0])
}
