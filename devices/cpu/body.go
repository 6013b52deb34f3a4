package cpu

// The body of a scan, a while or an if is a routine of its own, compiled once by the same passes as the program. To the
// routine around it, it is one step, and its intermediate values are one buffer that lives only during that step.
//
// The body's parameters and outputs are ports. A turn points them at the slices of the sequences and of the stacked
// results, so kernels read and write those where they lie. Invariants are pointed at once, before the first turn.
//
// A carry gets from one turn to the next in one of four ways, none of which copies it:
//   - If its new value is stacked too, the next turn reads it from that slice.
//   - If its old value is stacked, as for a gradient, the new one is written into the next turn's slice of that stack.
//   - Otherwise the scheduler treats it as a variable, and has the new value written over the old.
//   - If that cannot be, as for h = h @ w, the turns alternate between the loop's result and a spare buffer.

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/cpu/internal/turns"
	"github.com/trainhost/trainhost/internal/graph"
)

// body is a compiled body, with what connects it to the operands of its node.
type body struct {
	routine
	// turns is the most times that one call of the step runs the body.
	turns   int
	reverse bool
	// The node's inputs are the carries, the sequences and the invariants, and its results the carries and the
	// outputs. A scan's outputs are stacked. An if has only invariants and outputs.
	carries    []*carry
	sequences  []*port
	invariants []*port
	outputs    []*port
	// workspaceBytes is the size of the activations, and then the spares.
	workspaceBytes int
	// share is the rows that the body works on.
	share    turns.Lane
	runTurns func(*kernel.Call) error
}

// carry is a value that each turn hands to the next.
type carry struct {
	// current is the value at the start of a turn, and next is where the turn leaves the new one. They are one
	// port if the carry is updated in place.
	current, next *port
	// history is the index of the output that stacks current, if the carry lives there, and else -1.
	history int
	// spare is set if the turns alternate between two buffers. It lies in the workspace.
	spare       *buffer
	spareMemory []byte
}

// compileLane compiles b, which is the body of n for a share of its rows.
func (c *compiler) compileLane(n *graph.Node, b *body) error {
	g := b.share.Body
	b.turns, b.reverse = n.Turns(), n.Attrs.Bool("reverse")
	switch n.Op.Name {
	case "while":
		b.runTurns = b.runWhile
	case "if":
		b.runTurns = b.runIf
	default: // a chain is a scan of one turn
		b.runTurns = b.runScan
	}
	carries := n.Attrs.Int("carries")
	for i, parameter := range g.Parameters {
		p := c.addParameter(parameter)
		switch {
		case i < carries:
			b.carries = append(b.carries, &carry{current: p, next: p, history: -1})
		case i < carries+n.Attrs.Int("sequences"):
			b.sequences = append(b.sequences, p)
		default:
			b.invariants = append(b.invariants, p)
		}
	}

	// The carries' new values are updates to the fuser, which then leaves them free to wait for the readers of the old ones.
	turn := &graph.Graph{Nodes: g.Nodes, Outputs: g.Outputs[carries:]}
	for _, v := range g.Outputs[:carries] {
		turn.Updates = append(turn.Updates, graph.Update{Value: v})
	}
	if err := c.addGroups(c.fuseGroups(turn)); err != nil {
		return err
	}
	c.connectResults(b, g)
	b.share.Body = nil // so that the graph can be collected
	return nil
}

func (c *compiler) addParameter(v *graph.Value) *port {
	p := &port{}
	c.buffers[v] = &buffer{bytes: v.Bytes(), storage: &storage{port: p}}
	return p
}

// connectResults decides where the outputs of g go, and arranges the body's steps.
func (c *compiler) connectResults(b *body, g *graph.Graph) {
	outputs := g.Outputs[len(b.carries):]
	histories := c.findHistories(b, g)
	stacked := map[operand]*port{}
	for i, v := range outputs {
		p := &port{}
		b.outputs = append(b.outputs, p)
		if !histories[i] {
			stacked[c.writeTo(p, v)] = p
		}
	}
	newValues := make([]*buffer, len(b.carries))
	for i, carry := range b.carries {
		newValue := g.Outputs[i]
		switch {
		case carry.history >= 0:
			carry.next = &port{}
			c.writeTo(carry.next, newValue)
		case stacked[c.operand(newValue)] != nil:
			carry.next = stacked[c.operand(newValue)]
		default:
			newValues[i] = c.replace(c.buffers[g.Parameters[i]], newValue)
		}
	}

	order := schedule(c.tasks)
	for i, newValue := range newValues {
		if newValue != nil && newValue.storage == nil {
			carry := b.carries[i]
			carry.next = &port{}
			carry.spare = &buffer{bytes: newValue.bytes}
			newValue.storage = &storage{port: carry.next}
		}
	}
	c.arrange(order)

	b.workspaceBytes = b.activationBytes
	for _, carry := range b.carries {
		if carry.spare != nil {
			carry.spare.offset = b.workspaceBytes
			b.workspaceBytes += carry.spare.paddedBytes()
		}
	}
}

// findHistories sets the history of each carry whose old value is stacked and whose new one is not, and returns those outputs.
func (c *compiler) findHistories(b *body, g *graph.Graph) map[int]bool {
	stackedAt := map[operand]int{}
	for i, v := range g.Outputs[len(b.carries):] {
		stackedAt[c.operand(v)] = i
	}
	histories := map[int]bool{}
	for i, carry := range b.carries {
		at, oldIsStacked := stackedAt[c.operand(g.Parameters[i])]
		_, newIsStacked := stackedAt[c.operand(g.Outputs[i])]
		if oldIsStacked && !newIsStacked {
			carry.history = at
			histories[at] = true
		}
	}
	return histories
}

// writeTo has each run of the body leave v in a port, and returns what then lies there.
func (c *compiler) writeTo(p *port, v *graph.Value) operand {
	b := c.ownBuffer(v)
	b.storage = &storage{port: p}
	return whole(b)
}

func (b *body) bind(workspace, scratch []byte) {
	b.routine.bind(workspace, scratch)
	for _, carry := range b.carries {
		if carry.spare != nil {
			carry.spareMemory = whole(carry.spare).in(workspace[carry.spare.offset:])
		}
	}
}
