package schedule

import (
	"cmp"
	"container/heap"
)

// queue gives back tasks lowest key first.
type queue []entry

type entry struct {
	key  int
	task *Task
}

func (q *queue) push(key int, t *Task) { heap.Push(q, entry{key, t}) }

func (q *queue) pop() *Task { return heap.Pop(q).(entry).task }

func (q queue) Len() int { return len(q) }

func (q queue) Less(i, j int) bool { return cmp.Or(q[i].key-q[j].key, q[i].task.ID-q[j].task.ID) < 0 }

func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }

func (q *queue) Push(x any) { *q = append(*q, x.(entry)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
