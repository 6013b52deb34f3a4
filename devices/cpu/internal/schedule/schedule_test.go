package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// randomTasks returns tasks over some variables, each of which one buffer asks to replace.
func randomTasks(r *rand.Rand) []*Task {
	sizes := []int{0, 100, 64 << 10, 96 << 10}
	var variables, readable []*Buffer
	for range 6 {
		v := &Buffer{Bytes: sizes[r.IntN(len(sizes))]}
		v.Home, variables, readable = v, append(variables, v), append(readable, v)
	}
	var tasks []*Task
	for id := range 30 {
		inPlace := r.IntN(2) == 0
		t := &Task{ID: id, Rank: r.IntN(30), InPlace: func(int, *Buffer) bool { return inPlace }}
		for _, i := range r.Perm(len(readable))[:r.IntN(4)] {
			t.Reads = append(t.Reads, readable[i])
		}
		for range 1 + r.IntN(2) {
			b := &Buffer{Bytes: sizes[r.IntN(len(sizes))]}
			if len(variables) > 0 && r.IntN(6) == 0 {
				b.Bytes, b.Replaces, variables = variables[0].Bytes, variables[0], variables[1:]
			}
			t.Writes = append(t.Writes, b)
		}
		tasks, readable = append(tasks, t), append(readable, t.Writes...)
	}
	return tasks
}

func overlap(a, b *Buffer) bool {
	if a.Home != nil || b.Home != nil {
		return a.Home == b.Home
	}
	return a.Offset < b.Offset+b.Bytes && b.Offset < a.Offset+a.Bytes
}

func TestEveryReadSeesItsWrite(t *testing.T) {
	replaced, reused := 0, 0
	for seed := range uint64(300) {
		tasks := randomTasks(rand.New(rand.NewPCG(seed, 0)))
		order := Order(tasks)
		size := Pack(order)
		if len(order) != len(tasks) {
			t.Fatalf("seed %d: %d of %d tasks run", seed, len(order), len(tasks))
		}
		var known []*Buffer
		intact := map[*Buffer]bool{}
		for _, task := range tasks {
			for _, b := range task.Reads {
				if b.Home == b {
					known, intact[b] = append(known, b), true
				}
			}
		}
		for _, task := range order {
			if slices.ContainsFunc(task.Reads, func(b *Buffer) bool { return !intact[b] }) {
				t.Fatalf("seed %d: task %d reads a buffer that is unwritten or overwritten", seed, task.ID)
			}
			for write, b := range task.Writes {
				if b.Home != nil {
					replaced++
				} else if b.Offset%cacheLine != 0 || b.Offset+b.Bytes > size {
					t.Fatalf("seed %d: %d bytes at %d in an arena of %d", seed, b.Bytes, b.Offset, size)
				}
				for _, other := range known {
					if !overlap(b, other) {
						continue
					}
					reused++
					intact[other] = false
					aligned := b.Offset == other.Offset && b.Bytes == other.Bytes && task.InPlace(write, other)
					if slices.Contains(task.Writes, other) || slices.Contains(task.Reads, other) && !aligned {
						t.Fatalf("seed %d: task %d writes over its own operand", seed, task.ID)
					}
				}
				known, intact[b] = append(known, b), true
			}
		}
	}
	if replaced == 0 || reused <= replaced {
		t.Errorf("%d variables were replaced in place and memory was reused %d times", replaced, reused)
	}
}
