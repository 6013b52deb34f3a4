package shard

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

// A group that is costly to split stays whole if that leaves its rank no more than this far above an even share.
const (
	slackShare = 0.05
	slackBytes = 16 << 10
)

// Large tensors are cut at cache lines.
const (
	alignment    = 16
	leastAligned = 64 * alignment
)

// Kind says what a plan may do with a variable.
type Kind int

const (
	// Mirrored variables stay whole on every holder.
	Mirrored Kind = iota
	// Slot variables are the state that is divided evenly.
	Slot
	// Accumulator variables are sharded with the slots that they feed, if there are any.
	Accumulator
)

// Why a slot stays mirrored.
const (
	reasonScalar      = "it has one element"
	reasonUnused      = "the training step does not use it"
	reasonReadOutside = "the replicas read it outside the update"
	reasonNeededWhole = "its rule needs all of it at once"
)

// Share is how one variable is sharded.
type Share struct {
	Layout
	// Storage is what the device keeps in place of the variable. On ranks it is nil if this rank holds none of it.
	Storage *graph.Variable
}

// shareSuffix ends the name of a Share's Storage. No plugin can choose it, because of the dot.
const shareSuffix = ":host.share"

// IsShare reports whether v is the Storage of a Share, and so differs between holders even if it is not Local.
func IsShare(v *graph.Variable) bool { return strings.HasSuffix(v.Name, shareSuffix) }

// Plan says which holder keeps what. Holders that plan from the same graph get the same layouts.
type Plan struct {
	holders Holders
	shares  map[*graph.Variable]*Share
	reasons map[*graph.Variable]string
	// mustSplit holds the state that is split although a part of its rule cannot be.
	mustSplit map[*graph.Variable]bool
}

// Holders is the ranks or the replicas that share the state.
type Holders interface {
	// Count returns their number.
	Count() int
	// Own returns those whose shares this process keeps.
	Own() []int

	// canOwn reports whether one holder can have a group to itself.
	canOwn() bool
	// layouts returns one for each group.
	layouts(groups []*group, bytes func(*group) float64) []Layout
	// storage returns what a device keeps of a variable, or nil.
	storage(v *graph.Variable, l Layout) *graph.Variable
	// in returns the holder that a rewritten graph is for.
	in(b *graph.Builder) holder
}

// NewPlan shards the state of a training step.
func NewPlan(step *graph.Graph, holders Holders, kinds map[*graph.Variable]Kind) *Plan {
	p := &Plan{
		holders: holders, shares: map[*graph.Variable]*Share{}, reasons: map[*graph.Variable]string{}, mustSplit: map[*graph.Variable]bool{},
	}
	isState := map[*graph.Variable]bool{}
	for v, kind := range kinds {
		isState[v] = kind != Mirrored && v.Shape.Size() > 1
		p.reasons[v] = reasonUnused
		if v.Shape.Size() <= 1 {
			p.reasons[v] = reasonScalar
		}
	}
	for _, update := range step.Updates {
		if kinds[update.Variable] == Accumulator && writesRows(update.Value.Node) { // it collects the rows of a sparse gradient
			isState[update.Variable] = false
		}
	}
	slotBytes := func(g *group) (bytes float64) {
		for _, v := range g.state {
			if kinds[v] == Slot {
				bytes += float64(v.Bytes())
			}
		}
		return bytes
	}
	groups := p.settleGroups(step, isState, slotBytes)
	for i, layout := range holders.layouts(groups, slotBytes) {
		for _, v := range groups[i].state {
			p.shares[v] = &Share{Layout: layout, Storage: holders.storage(v, layout)}
		}
	}
	return p
}

// settleGroups takes from the state what must stay mirrored. That changes the groups, so it looks again until nothing is left to take.
func (p *Plan) settleGroups(step *graph.Graph, isState map[*graph.Variable]bool, slotBytes func(*group) float64) []*group {
	for {
		a := analyze(step, func(v *graph.Variable) bool { return isState[v] }, p.mustSplit)
		isSettled := true
		keepMirrored := func(variables []*graph.Variable, reason string) {
			for _, v := range variables {
				isState[v] = false
				p.reasons[v] = reason
				isSettled = false
			}
		}
		keepMirrored(a.stateReadOutside(), reasonReadOutside)
		if !isSettled || p.splitLargeGroups(a, slotBytes) {
			continue
		}
		for _, g := range a.groups {
			_, splits := g.splitting()
			if slotBytes(g) == 0 || (!splits && !p.holders.canOwn()) {
				keepMirrored(g.state, reasonNeededWhole)
			}
		}
		if isSettled {
			return a.groups
		}
	}
}

// splitLargeGroups finds the groups that cannot be split as they are, and that no holder should have whole. Their state is split all the
// same if none of it need be gathered, as when a rule adds noise, or if that would cost no more than gathering the new weights does,
// as with Muon's momentum. It reports whether it found any.
func (p *Plan) splitLargeGroups(a *analysis, slotBytes func(*group) float64) (found bool) {
	total := 0.0
	for _, g := range a.groups {
		total += slotBytes(g)
	}
	for _, g := range a.groups {
		_, splits := g.splitting()
		fits := p.holders.canOwn() && slotBytes(g) <= mostLoad(total, p.holders.Count())
		if splits || fits || (a.needsStateWhole(g) && slotBytes(g) > a.gatheredBytes(g)) {
			continue
		}
		for _, v := range g.state {
			found = found || !p.mustSplit[v]
			p.mustSplit[v] = true
		}
	}
	return found
}

// mostLoad returns the bytes of state up to which a rank takes whole groups.
func mostLoad(total float64, ranks int) float64 {
	return total/float64(ranks)*(1+slackShare) + slackBytes
}

// Holders returns those that the plan was made for.
func (p *Plan) Holders() Holders { return p.holders }

// Share returns how a variable is sharded, or nil if it is not.
func (p *Plan) Share(v *graph.Variable) *Share { return p.shares[v] }

// WhyMirrored says why a slot has no Share.
func (p *Plan) WhyMirrored(v *graph.Variable) string { return p.reasons[v] }

// balance gives the groups that cannot be split to the emptiest rank, largest first. Then come those that are costly to split,
// as long as they fit. The rest is cut so that it fills all ranks up to one level.
func balance(groups []*group, bytes func(*group) float64, ranks int) []Layout {
	type item struct {
		splitting
		splits bool
		bytes  float64
		layout *Layout
	}
	layouts := make([]Layout, len(groups))
	items := make([]item, len(groups))
	total := 0.0
	for i, g := range groups {
		how, splits := g.splitting()
		items[i] = item{splitting: how, splits: splits, bytes: bytes(g), layout: &layouts[i]}
		total += items[i].bytes
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(b.bytes, a.bytes) })

	loads := make([]float64, ranks)
	own := func(it item) {
		it.layout.Owner = slices.Index(loads, slices.Min(loads))
		loads[it.layout.Owner] += it.bytes
	}
	for _, it := range items {
		if !it.splits {
			own(it)
		}
	}
	limit := max(slices.Max(loads), mostLoad(total, ranks))
	var toSplit []item
	splitBytes := 0.0
	for _, it := range items {
		switch {
		case !it.splits:
		case it.isCostly && slices.Min(loads)+it.bytes <= limit:
			own(it)
		default:
			toSplit = append(toSplit, it)
			splitBytes += it.bytes
		}
	}
	level := fillLevel(loads, splitBytes)
	for _, it := range toSplit {
		it.layout.Bounds = cut(it.splitting, loads, level)
		for rank := range loads {
			begin, end := it.layout.Range(rank, it.size)
			loads[rank] += it.bytes * float64(end-begin) / float64(it.size)
		}
	}
	return layouts
}

// fillLevel returns the load that the emptier ranks reach if that many bytes are poured over them.
func fillLevel(loads []float64, bytes float64) (level float64) {
	for i, load := range slices.Sorted(slices.Values(loads)) {
		if i > 0 && load >= level {
			break
		}
		bytes += load
		level = bytes / float64(i+1)
	}
	return level
}

// cut divides a group's elements in proportion to the room that the ranks have below level.
func cut(s splitting, loads []float64, level float64) []int {
	unit := s.row
	if unit == 1 && s.size >= leastAligned*len(loads) {
		unit = alignment
	}
	const leastRoom = 1e-6 // rounding may have filled all ranks
	roomBefore := make([]float64, len(loads)+1)
	for rank, load := range loads {
		roomBefore[rank+1] = roomBefore[rank] + max(level-load, leastRoom)
	}
	bounds := make([]int, len(roomBefore))
	for i, room := range roomBefore {
		units := math.Round(room / roomBefore[len(loads)] * float64(s.size) / float64(unit))
		bounds[i] = min(int(units)*unit, s.size)
	}
	bounds[len(loads)] = s.size
	return bounds
}
