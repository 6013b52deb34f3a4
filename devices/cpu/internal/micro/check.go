package micro

import "fmt"

// Operand describes the buffers that a plan needs for one argument.
type Operand struct {
	Name  string
	Bytes []int // one size a buffer
}

// Sharded returns an operand with one buffer a shard, of rowBytes for each of its rows.
func Sharded(name string, rows []int, rowBytes int) Operand {
	o := Operand{Name: name}
	for _, n := range rows {
		o.Bytes = append(o.Bytes, n*rowBytes)
	}
	return o
}

// Single returns an operand with one buffer.
func Single(name string, bytes int) Operand { return Operand{name, []int{bytes}} }

// Signature describes the arguments of a plan's Run, in order.
type Signature []Operand

// Check returns an error unless every operand has its buffers and none is too short.
func (s Signature) Check(plan string, operands ...[][]byte) error {
	for i, want := range s {
		if len(operands[i]) != len(want.Bytes) {
			return fmt.Errorf("%s: %s has %d buffers, but needs %d", plan, want.Name, len(operands[i]), len(want.Bytes))
		}
		for shard, buffer := range operands[i] {
			if len(buffer) < want.Bytes[shard] {
				return fmt.Errorf("%s: buffer %d of %s has %d bytes, but needs %d",
					plan, shard, want.Name, len(buffer), want.Bytes[shard])
			}
		}
	}
	return nil
}
