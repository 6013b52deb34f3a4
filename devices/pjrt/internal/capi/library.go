// Package capi calls a PJRT library through its C API, without cgo.
package capi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"unsafe"
)

// The library must have this major version of the API, and at least this minor one.
const majorVersion, oldestMinorVersion = 0, 55

// Library is a loaded PJRT library. It is safe for concurrent use.
type Library struct{ table *table }

var initialized struct {
	sync.Mutex
	tables []*table
}

// Load loads and initializes the library at path, once for the process.
func Load(path string) (*Library, error) {
	initialized.Lock()
	defer initialized.Unlock()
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
	l := &Library{t}
	if !slices.Contains(initialized.tables, t) {
		if err := call(l, pluginInitialize, &header{}); err != nil {
			return nil, fmt.Errorf("it failed to initialize: %w", err)
		}
		initialized.tables = append(initialized.tables, t)
	}
	return l, nil
}

func (t *table) check() error {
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
func (l *Library) Version() string {
	return fmt.Sprintf("%d.%d", l.table.Version.MajorVersion, l.table.Version.MinorVersion)
}

// sized fills in the header that a struct starts with.
func sized[T any](args *T) *T {
	(*header)(unsafe.Pointer(args)).StructSize = unsafe.Sizeof(*args)
	return args
}

// send calls a function and returns its raw result. The caller pins what args points to.
func send[T any](l *Library, f function, args *T) uintptr {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(args)
	return invoke(l.table.Functions[f], unsafe.Pointer(sized(args)))
}

// call calls a function that can fail, and releases the library's error.
func call[T any](l *Library, f function, args *T) error {
	failure := send(l, f, args)
	if failure == 0 {
		return nil
	}
	defer send(l, errorDestroy, &objectArgs{Object: failure})
	message := &textArgs{Object: failure}
	send(l, errorMessage, message)
	return errors.New(message.copy())
}

func (a *textArgs) copy() string { return string(unsafe.Slice(a.Text, a.Size)) }

func (l *Library) text(f function, object uintptr) (string, error) {
	args := &textArgs{Object: object}
	if err := call(l, f, args); err != nil {
		return "", err
	}
	return args.copy(), nil
}

// await waits for an event and releases it.
func (l *Library) await(event uintptr) error {
	return cmp.Or(call(l, eventAwait, &objectArgs{Object: event}), call(l, eventDestroy, &objectArgs{Object: event}))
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
