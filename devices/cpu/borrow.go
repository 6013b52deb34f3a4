package cpu

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/internal/graph"
)

// borrow puts the operands of host calls in the memory that their functions offer, where they have no other storage.
func (c *compiler) borrow(groups []*fuse.Group) {
	reads := map[*buffer]int{}
	for _, s := range c.steps {
		for _, in := range s.in {
			reads[in.buffer]++
		}
	}
	for id, group := range groups {
		lender, lends := group.Nodes[0].Attrs.HostFunc().(graph.Lender)
		if !lends {
			continue
		}
		for i, in := range c.steps[id].in {
			if lent := lender.LendInput(i); lent != nil && unclaimed(in) && reads[in.buffer] == 1 {
				c.assignStorage(in.buffer, &storage{lent: lent})
			}
		}
		for i, out := range c.steps[id].out {
			if lent := lender.LendOutput(i); lent != nil && unclaimed(out) {
				c.assignStorage(out.buffer, &storage{lent: lent})
			}
		}
	}
}
