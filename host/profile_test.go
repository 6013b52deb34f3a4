package host

import (
	"reflect"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
)

func TestProfileSharesFusedKernelsAndGroupsEqualOnes(t *testing.T) {
	a, b, backA := graph.Origin{Scope: "a"}, graph.Origin{Scope: "b"}, graph.Origin{Scope: "a", Backward: true}
	got := newProfile([]devices.Kernel{
		{Name: "loop", Origins: []graph.Origin{a, b}, Elapsed: 40},
		{Name: "loop", Origins: []graph.Origin{b}, Elapsed: 10},
		{Name: "loop", Origins: []graph.Origin{backA}, Elapsed: 80},
		{Name: "copy", Elapsed: 2},
	}, 2)
	kernel := func(name string, scopes ...string) ExplainedKernel {
		return ExplainedKernel{Name: name, Shape: []int{}, Ops: []string{}, Scopes: listed(scopes)}
	}
	want := &Profile{
		Layers: []ProfiledLayer{{"a", 10, 40}, {"b", 15, 0}, {"", 1, 0}},
		Kernels: []ProfiledKernel{
			{kernel("loop", "a"), true, 1, 40}, {kernel("loop", "a", "b"), false, 2, 25}, {kernel("copy"), false, 1, 1},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestProfileGivesTheTurnsThatRan(t *testing.T) {
	got := newProfile([]devices.Kernel{
		{Name: "eigh", Depth: 1, Turns: 1, Calls: 2, Elapsed: 400},
		{Name: "eigh", Depth: 1, Turns: 1, Calls: 6, Elapsed: 400},
		{Name: "eigh", Calls: 40, Elapsed: 40},
	}, 40).Kernels
	if len(got) != 2 || got[0].Count != 2 || got[0].Turns != 0.1 || got[1].Turns != 0 {
		t.Errorf("got %+v", got)
	}
}
