package table

// What a cell means depends on all others in its column, so a rank cannot tell its share of the values until it has seen every row.
// Until then the pages of a large table wait in the ranks' scratch file, and come back one at a time.

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/share"
)

// parking has a store's last pages. Once one is parked, so are all after it.
type parking struct {
	scratch *share.Scratch
	ranks   int
	parked  []parkedPage
	// recent has some pages that have come back, so that goroutines on different rows seldom displace each other's.
	recent [4]atomic.Pointer[returnedPage]
}

// parkedPage is a page without its lists, which lie end to end from offset on, in the order of page.lists.
type parkedPage struct {
	offset         int64
	lengths        [pageLists]int
	isOfOneKind    bool
	payloads, ends packed
}

type returnedPage struct {
	page
	index int
}

const pageLists = 5

// lists returns the memory of a page. The numbers are first, as they must be aligned.
func (p *page) lists() [pageLists][]byte {
	numbers := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(p.numbers))), len(p.numbers)*int(unsafe.Sizeof(number{})))
	return [...][]byte{numbers, p.kinds, p.payloads.data, p.ends.data, unsafe.Slice(unsafe.StringData(p.texts), len(p.texts))}
}

func (t *Table) newStore() *store {
	ranks := t.options.Ranks
	if ranks == nil {
		return &store{}
	}
	return &store{parking: &parking{scratch: ranks.Scratch(), ranks: ranks.Size()}}
}

// park returns the memory that the page still takes.
func (k *parking) park(p *page) (bytes int64) {
	lists := p.lists()
	content := slices.Concat(lists[:]...)
	parked := parkedPage{offset: k.scratch.Append(content), isOfOneKind: p.isOfOneKind, payloads: p.payloads, ends: p.ends}
	parked.payloads.data, parked.ends.data = nil, nil
	for i, list := range lists {
		parked.lengths[i] = len(list)
	}
	k.parked = append(k.parked, parked)
	bytes = int64(unsafe.Sizeof(parked))
	if len(k.parked) <= len(k.recent) {
		bytes += int64(len(content))
	}
	return bytes
}

// page returns a parked one. If the scratch file fails, which share.Group.Together tells, all its cells are gaps.
func (k *parking) page(i int) *page {
	slot := &k.recent[i%len(k.recent)]
	if recent := slot.Load(); recent != nil && recent.index == i {
		return &recent.page
	}
	parked, size := &k.parked[i], 0
	for _, length := range parked.lengths {
		size += length
	}
	words := make([]uint64, (size+wordBytes-1)/wordBytes)
	content := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size)
	if !k.scratch.ReadAt(content, parked.offset) {
		return &page{kinds: make([]uint8, parked.lengths[1]), payloads: packed{data: noData}, ends: packed{data: noData}}
	}
	var lists [pageLists][]byte
	for i, length := range parked.lengths {
		lists[i], content = content[:length], content[length:]
	}
	p := &returnedPage{index: i, page: page{kinds: lists[1], isOfOneKind: parked.isOfOneKind, payloads: parked.payloads, ends: parked.ends}}
	if count := len(lists[0]) / int(unsafe.Sizeof(number{})); count > 0 {
		p.numbers = unsafe.Slice((*number)(unsafe.Pointer(&words[0])), count)
	}
	p.payloads.data, p.ends.data = lists[2], lists[3]
	p.texts = unsafe.String(unsafe.SliceData(lists[4]), len(lists[4]))
	slot.Store(p)
	return &p.page
}
