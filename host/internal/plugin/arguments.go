package plugin

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/trainhost/trainhost/internal/sandbox"
)

// The most that one argument can make the host copy.
const (
	maxStringBytes = 16 << 20
	maxListLength  = 1 << 22
)

// arguments decodes a host function's parameters in order, and keeps the first error.
type arguments struct {
	instance *sandbox.Instance
	stack    []uint64
	next     int
	err      error
	results  []resultList
}

// resultList is a list of handles to write back, and where in the guest's memory.
type resultList struct {
	handles []Handle
	pointer uint32
}

func (a *arguments) word() uint64 {
	a.next++
	return a.stack[a.next-1]
}

func (a *arguments) nextI32(string) int32     { return int32(a.word()) }
func (a *arguments) nextI64(string) int64     { return int64(a.word()) }
func (a *arguments) nextF64(string) float64   { return math.Float64frombits(a.word()) }
func (a *arguments) nextHandle(string) Handle { return Handle(a.word()) }

// view returns the guest's memory behind a pointer and a count of elements.
func (a *arguments) view(name string, elementSize, limit uint32) []byte {
	pointer, count := uint32(a.word()), uint32(a.word())
	if a.err != nil || count == 0 {
		return nil
	}
	if count > limit {
		a.err = fmt.Errorf("%s has length %d; the limit is %d", name, count, limit)
		return nil
	}
	data, err := a.instance.Bytes(pointer, count*elementSize)
	if err != nil {
		a.err = fmt.Errorf("%s: %w", name, err)
	}
	return data
}

func (a *arguments) nextString(name string) string { return string(a.view(name, 1, maxStringBytes)) }
func (a *arguments) nextBytes(name string) []byte  { return a.view(name, 1, math.MaxUint32) }
func (a *arguments) nextBuffer(name string) []byte { return a.nextBytes(name) }

func decode[T any](data []byte, size int, element func([]byte) T) []T {
	values := make([]T, len(data)/size)
	for i := range values {
		values[i] = element(data[i*size:])
	}
	return values
}

func (a *arguments) nextI64s(name string) []int64 {
	return decode(a.view(name, 8, maxListLength), 8, func(b []byte) int64 { return int64(binary.LittleEndian.Uint64(b)) })
}

func (a *arguments) nextF64s(name string) []float64 {
	return decode(a.view(name, 8, maxListLength), 8, func(b []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(b)) })
}

func (a *arguments) nextHandles(name string) []Handle {
	return decode(a.view(name, 4, maxListLength), 4, func(b []byte) Handle { return Handle(binary.LittleEndian.Uint32(b)) })
}

func (a *arguments) nextResults(name string) []Handle {
	pointer := uint32(a.stack[a.next])
	handles := a.nextHandles(name)
	if len(handles) > 0 {
		a.results = append(a.results, resultList{handles, pointer})
	}
	return handles
}

func (a *arguments) writeResults() error {
	for _, list := range a.results {
		data, err := a.instance.Bytes(list.pointer, uint32(4*len(list.handles)))
		if err != nil {
			return err
		}
		for i, handle := range list.handles {
			binary.LittleEndian.PutUint32(data[4*i:], uint32(handle))
		}
	}
	return nil
}

func (a *arguments) returnI32(value int32, err error) error {
	return a.returnI64(int64(uint32(value)), err)
}

func (a *arguments) returnHandle(value Handle, err error) error {
	return a.returnI64(int64(value), err)
}

func (a *arguments) returnF64(value float64, err error) error {
	return a.returnI64(int64(math.Float64bits(value)), err)
}

func (a *arguments) returnI64(value int64, err error) error {
	a.stack[0] = uint64(value)
	return err
}
