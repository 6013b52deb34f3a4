package cpu

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/internal/graph"
)

// maxTableEntries bounds the tables that planning a program's convolutions fills, before its
// memory can be checked. A network of 150 layers with 3x3 windows on 512 channels has 2 million.
const maxTableEntries = 1 << 24

// checkTables refuses convolutions whose plans alone would take much time or memory.
func (e *executable) checkTables(groups []*fuse.Group) error {
	for _, group := range groups {
		if len(group.Nodes) == 0 {
			continue
		}
		n := group.Nodes[0]
		if !n.Op.Window || !n.Op.Contraction {
			continue
		}
		w := graph.WindowOf(n)
		e.tableEntries += float64(w.Size[0]*w.Size[1]) * float64(max(w.InChannels/w.Groups, 1))
		for axis := range 2 {
			e.tableEntries += float64(w.Stride[axis]*w.Size[axis] + w.In[axis] + w.Out[axis])
		}
		e.tableEntries += float64(w.Stride[0] * w.Stride[1])
		if e.tableEntries > maxTableEntries {
			return n.Failed(fmt.Errorf("with a %dx%d window on %v, the step's convolutions need more than %d table entries; use smaller windows, strides or images",
				w.Size[0], w.Size[1], w.InShape(), maxTableEntries))
		}
	}
	return nil
}
