package kernel

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/product"
)

// Packing is a kernel that packs a weight once for many products.
type Packing struct {
	Kernel
	packer product.Packer
}

// PaysToPack reports whether some shards gain from a packed weight.
func (t Target) PaysToPack(g *fuse.Group) bool {
	return product.PaysToPack(t.matmulGeometry(g), t.Level)
}

// Pack returns the packing of the weight of some shards, which suits products of as many rows as the first.
func (t Target) Pack(g *fuse.Group) *Packing {
	packer := product.NewPacker(t.matmulGeometry(g), t.Level, t.Threads)
	run := func(c *Call) error { return packer.Run(c.Pool, c.Out[0], c.In[0]) }
	return &Packing{Kernel: Kernel{Name: "pack", Run: run}, packer: packer}
}

// Bytes returns the size of the packed weight.
func (p *Packing) Bytes() int { return p.packer.Bytes() }

// PackedProducts returns the kernel of some shards, which reads the result of packing in the place of their weight.
func (t Target) PackedProducts(g *fuse.Group, packing *Packing) (*Kernel, error) {
	geometry := t.matmulGeometry(g)
	key := fmt.Sprintf("%p%v", packing, geometry)
	plan := t.Plans[key]
	if plan == nil {
		var err error
		plan, err = packing.packer.NewMatMul(geometry, t.Threads)
		if err != nil {
			return nil, err
		}
		t.Plans[key] = plan
	}
	return t.productKernel(g, plan), nil
}
