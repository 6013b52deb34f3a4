package sandbox

import "fmt"

// memory is a guest's linear memory. It lives on the Go heap, not in a mapping
// of its own, so that a view which outlives the instance cannot crash the host.
type memory struct {
	bytes []byte
	limit uint64
	// refused records that the running call hit the limit. Guests answer that with a trap of their own.
	refused bool
}

// Reallocate implements experimental.LinearMemory.
func (m *memory) Reallocate(size uint64) []byte {
	if size > m.limit {
		m.refused = true
		return nil
	}
	if m.bytes == nil || size > uint64(cap(m.bytes)) {
		// Capacities are the limit over a power of four, so that all the
		// outgrown buffers together add only a third to the last one.
		capacity := m.limit
		for capacity/4 >= max(size, pageSize) {
			capacity /= 4
		}
		m.bytes = append(make([]byte, 0, capacity), m.bytes...)
	}
	m.bytes = m.bytes[:size]
	return m.bytes
}

// Free implements experimental.LinearMemory.
func (m *memory) Free() {}

func (m *memory) view(ptr uint32, size uint64) ([]byte, error) {
	end := uint64(ptr) + size
	if end > uint64(len(m.bytes)) {
		return nil, fmt.Errorf("%d bytes at address %#x lie outside the plugin's memory of %s", size, ptr, formatSize(int64(len(m.bytes))))
	}
	return m.bytes[ptr:end:end], nil
}
