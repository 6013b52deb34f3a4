package turns

import "github.com/trainhost/trainhost/internal/graph"

// Costs are in the time of one multiplication of a product.
const (
	elementCost = 4 // of another op, for each element
	// meetingCost is that of a dispatch, of waiting for the slowest thread, and of fetching what the others wrote.
	meetingCost = 1 << 17
)

// countLanes returns how many lanes make a body fastest. With fewer than two, its kernels share out their own work.
func countLanes(body *graph.Graph, turns, rows, threads int) int {
	lanes := min(threads, rows/minRows)
	if lanes < 2 {
		return 1
	}
	weights := valueSet{}
	var weightElements, multiplied, meetings, other float64
	for _, n := range body.Nodes {
		w, isProduct := WeightOf(n)
		switch {
		case isProduct:
			size := float64(w.Value.Shape.Size())
			if !weights[w.Value] {
				weights[w.Value] = true
				weightElements += size
			}
			multiplied += size
			meetings += 2 // for the product, and for the loop after it
		case n.Op.Name == "dot": // large enough to need no lanes, unless it is a small one for each row
			if p := graph.ProductOf(n); p.Batch == 1 {
				return 1
			}
			other += float64(n.Outputs[0].Shape.Size() * graph.ProductOf(n).K)
		case !n.Op.Source && len(n.Outputs) > 0:
			other += elementCost * float64(n.Outputs[0].Shape.Size())
		}
	}
	// time is that of a turn, when its rows and its weights' columns are cut into so many parts.
	time := func(rowParts, columnParts int) float64 {
		ownRows := (rows + rowParts - 1) / rowParts
		products := multiplied * float64(max(ownRows, fetchCost(weightElements/float64(columnParts))))
		return (products + other/float64(rowParts)) / float64(columnParts)
	}
	together := min(time(1, 1), time(1, threads)+max(meetings, 1)*meetingCost)
	if float64(turns)*(together-time(lanes, 1)) < meetingCost {
		return 1
	}
	return lanes
}

// fetchCost is that of reading one element of weights of that size: from a core's own cache, from the shared one, or from memory.
func fetchCost(elements float64) int {
	switch {
	case elements <= 1<<17:
		return minRows
	case elements <= 1<<21:
		return 8
	}
	return 24
}
