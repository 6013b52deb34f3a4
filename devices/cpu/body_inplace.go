package cpu

// access is a step's operand in a port.
type access struct {
	step, position int
	buffer         *buffer
}

// inPlace returns the InPlace of the body's kernel. A carry's result can take the memory of its first value. A stack can take that of a
// sequence, if a turn is done with its slice of the sequence when it writes its slice of the stack. So the gradient
// of a recurrence leaves its results where the forward pass left its activations.
func (b *body) inPlace() func(output, input int) bool {
	lastReads, writes := map[*port]access{}, map[*port]access{}
	for at, s := range b.steps {
		noteAccesses(lastReads, at, s.in)
		noteAccesses(writes, at, s.out)
	}
	return func(output, input int) bool {
		if output < len(b.carries) {
			return output == input
		}
		stack, sequence := output-len(b.carries), input-len(b.carries)
		if stack >= len(b.outputs) || sequence < 0 || sequence >= len(b.sequences) {
			return false
		}
		write, isWritten := writes[b.outputs[stack]]
		read, isRead := lastReads[b.sequences[sequence]]
		switch {
		case !isWritten || !isRead: // a carry's history is written a turn ahead, and through another port
			return false
		case read.step == write.step:
			return b.steps[write.step].inPlace(write.position, read.buffer)
		}
		return read.step < write.step
	}
}

func noteAccesses(accesses map[*port]access, step int, operands []operand) {
	for position, o := range operands {
		if p := o.buffer.port(); p != nil {
			accesses[p] = access{step, position, o.buffer}
		}
	}
}
