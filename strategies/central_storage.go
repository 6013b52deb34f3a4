package strategies

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// centralStorageKind keeps one copy of each mirrored variable, spread over the replicas' devices, if the device places variables.
// On any other it is mirroredKind.
var centralStorageKind = kind{place: placeCentrally}

func placeCentrally(s *Strategy, v *Variable) []graph.Part {
	rows := rowCount(v)
	var parts []graph.Part
	store := func(part graph.Part) {
		parts = append(parts, part)
		s.storedBytes[part.Replica] += v.Bytes() / max(rows, 1) * (part.End - part.Begin)
	}
	switch owner := v.ColocateWith; {
	case owner == nil || owner.Local:
		begin, count := 0, 1 // a replica-local owner is never split
		if owner == nil {
			count = max(min(v.Partitions, rows), 1)
		}
		for _, size := range evenSplit(rows, count) {
			emptiest := slices.Index(s.storedBytes, slices.Min(s.storedBytes))
			store(graph.Part{Replica: emptiest, Begin: begin, End: begin + size})
			begin += size
		}
	case rowCount(owner) == rows && v.Partitions != 1:
		for _, part := range owner.Parts() {
			store(part)
		}
	default:
		store(graph.Part{Replica: owner.Parts()[0].Replica, End: rows})
	}
	return parts
}

func rowCount(v *Variable) int {
	if len(v.Shape) == 0 {
		return 1
	}
	return v.Shape[0]
}
