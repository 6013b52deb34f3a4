package cluster

import (
	"context"
	"encoding/json"
	"os"
	"runtime"
)

// machine is where a rank runs.
type machine struct {
	Name string
	// Cores are those that the rank is bound to. Processors is fewer if a quota allows only that many.
	Cores      []int
	Processors int
}

func thisMachine() machine {
	name, _ := os.Hostname() // without one, all ranks count as neighbours
	m := machine{Name: name, Cores: boundCores(), Processors: runtime.GOMAXPROCS(0)}
	if len(m.Cores) == 0 {
		for core := range runtime.NumCPU() {
			m.Cores = append(m.Cores, core)
		}
	}
	return m
}

// Placement is how the ranks lie on machines.
type Placement struct {
	Machines int
	// Neighbours counts the ranks on this machine, this one too.
	Neighbours int
	// LocalRank is this rank's number among them.
	LocalRank int
	// Threads is this rank's share of the cores that it may use, and at least 1.
	Threads int
}

// Placement is a collective.
func (g *Group) Placement(ctx context.Context) (Placement, error) {
	machines, err := GatherJSON(ctx, g, g.machine)
	if err != nil {
		return Placement{}, err
	}
	return place(g.rank, machines), nil
}

func place(rank int, all []machine) Placement {
	var p Placement
	own := all[rank]
	names, users := map[string]bool{}, map[int]int{}
	for other, m := range all {
		if other == rank {
			p.LocalRank = p.Neighbours
		}
		if names[m.Name] = true; m.Name == own.Name {
			p.Neighbours++
			for _, core := range m.Cores {
				users[core]++
			}
		}
	}
	var share float64
	for _, core := range own.Cores {
		share += min(float64(own.Processors)/float64(len(own.Cores)), 1) / float64(users[core])
	}
	const rounding = 1e-6
	p.Machines, p.Threads = len(names), max(int(share+rounding), 1)
	return p
}

// GatherJSON is Gather for values that JSON can hold.
func GatherJSON[T any](ctx context.Context, g *Group, own T) ([]T, error) {
	text, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	parts, err := g.Gather(ctx, text)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(parts))
	for rank, part := range parts {
		if err := json.Unmarshal(part, &values[rank]); err != nil {
			return nil, &RankError{Rank: rank, Message: "its message cannot be read, so it runs another release: " + err.Error()}
		}
	}
	return values, nil
}
