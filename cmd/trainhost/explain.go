package main

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [JOB.yaml]",
		Short: "Show a job's variables, collectives, kernels and memory",
		Long: `Prepare a job as run does, and show how one training step would run.
Nothing is trained or written.`,
		Example: `  trainhost explain
  trainhost explain examples/cnn.yaml --data shapes --strategy mirrored --replicas 2 --json`,
		Args: arguments(0, 1, "one job file"),
	}
	var options host.Options
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with nothing grouped or shortened")
	asHLO := cmd.Flags().Bool("stablehlo", false, "print the program that a PJRT library would get; needs no library")
	ranks := cmd.Flags().Int("ranks", 1, "show the first of `N` ranks of a multi_worker job; needs no launcher")
	cmd.MarkFlagsMutuallyExclusive("json", "stablehlo")
	cmd.MarkFlagsMutuallyExclusive("ranks", "stablehlo")
	loadJob := addRunFlags(cmd, &options)
	cmd.Flags().Lookup("out").Hidden = true // accepted, so that a command line for run works as it is
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		job, err := loadJob(args, host.LoadJob)
		if err != nil {
			return err
		}
		screen := newConsole(cmd.ErrOrStderr())
		options.Logger = screen.logger()
		options.Download = showDownloads(screen)
		if *asHLO {
			text, err := host.StableHLO(cmd.Context(), job, options)
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), text)
			}
			return err
		}
		explanation, err := host.ExplainOnRanks(cmd.Context(), job, *ranks, options)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), explanation)
		}
		return printExplanation(cmd.OutOrStdout(), explanation)
	})
	return cmd
}

func printExplanation(w io.Writer, e host.Explanation) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "Strategy %s on %s; rows on each replica: %s\n", e.Strategy, e.Device, strings.Trim(fmt.Sprint(e.Shards), "[]"))
	if len(e.Shards) > 1 {
		fmt.Fprintln(&out, describeStorage(e))
	}
	if e.Sharding != nil {
		fmt.Fprintln(&out, describeSharding(e))
	}
	writeSection(&out, fmt.Sprintf("Variables (%d)", len(e.Variables)), variableRows(e))
	collectives := [][]string{{"OP", "TENSORS", "BYTES", "SCOPE"}}
	for _, c := range e.Collectives {
		collectives = append(collectives, []string{c.Op, fmt.Sprint(c.Tensors), formatBytes(c.Bytes), c.Scope})
	}
	writeSection(&out, fmt.Sprintf("Collectives (%d)", len(e.Collectives)), collectives)
	writeSection(&out, fmt.Sprintf("Kernels (%d)", len(e.Kernels)), kernelRows(e.Kernels))
	m := e.Memory
	memory := [][]string{
		{"variables", formatBytes(m.Variables)}, {"activations", formatBytes(m.Activations)},
		{"scratch", formatBytes(m.Scratch)}, {"total", formatBytes(m.Variables + m.Activations + m.Scratch)},
	}
	if m.Recomputed > 0 {
		memory = append(memory, []string{"recomputed, not kept", formatBytes(m.Recomputed)})
	}
	writeSection(&out, "Memory", memory)
	_, err := out.WriteTo(w)
	return err
}

// describeStorage says where mirrored variables really lie, which the strategy's name alone does not tell.
func describeStorage(e host.Explanation) string {
	storage := "Each replica has a whole copy of each mirrored variable"
	if e.Storage == string(devices.Shared) {
		storage = "The replicas share one copy of each mirrored variable"
	}
	switch {
	case e.Ranks > 1:
		return fmt.Sprintf("Each of %d ranks has its own copy of each mirrored variable; the kernels and the memory are rank 0's", e.Ranks)
	case e.Strategy != "central_storage":
		return storage
	case e.Storage == string(devices.Placed):
		return "Each mirrored variable is stored once, where DEVICE says"
	}
	return fmt.Sprintf("%s: on %s, central_storage runs as mirrored does, and partitions split nothing", storage, e.Device)
}

// describeSharding says what strategy.shard_optimizer has done.
func describeSharding(e host.Explanation) string {
	held := e.Sharding.Held
	switch {
	case len(held) == 1 && e.Strategy == "multi_worker":
		return "shard_optimizer changes nothing on one rank; add --ranks N to see what it does on several"
	case len(held) == 1:
		return "shard_optimizer changes nothing here, since there is only one copy of the optimizer's state"
	}
	return fmt.Sprintf("Of the optimizer's %s, a %s holds %s; an even share is %s",
		formatBytes(e.Sharding.Bytes), holderOf(e), byteRange(held), formatBytes(e.Sharding.Bytes/len(held)))
}

func holderOf(e host.Explanation) string {
	if e.Ranks > 1 {
		return "rank"
	}
	return "replica"
}

// byteRange gives the least and the most of some sizes.
func byteRange(sizes []int) string {
	least, most := formatBytes(slices.Min(sizes)), formatBytes(slices.Max(sizes))
	if least == most {
		return most
	}
	return least + " to " + most
}

func variableRows(e host.Explanation) [][]string {
	rows := [][]string{{"NAME", "TYPE", "ROLE", "KIND", "AGGREGATION", "COLLECTIONS", "DEVICE"}}
	for _, v := range e.Variables {
		role := v.Role
		if v.Trainable {
			role = "trainable"
		}
		kind := v.Kind
		if v.Sharded != "" {
			kind = "sharded"
		}
		rows = append(rows, []string{
			v.Name, v.DType + tensor.Shape(v.Shape).String(), role, kind, v.Aggregation, strings.Join(v.Collections, ", "), placeOf(v, e),
		})
	}
	return rows
}

func placeOf(v host.ExplainedVariable, e host.Explanation) string {
	switch {
	case v.Sharded == "whole":
		return fmt.Sprintf("whole on rank %d", slices.Index(v.Held, slices.Max(v.Held)))
	case v.Sharded != "":
		return fmt.Sprintf("by elements, %s a %s", byteRange(v.Held), holderOf(e))
	case v.NotSharded != "":
		return fmt.Sprintf("on every %s: %s", holderOf(e), v.NotSharded)
	case len(v.Parts) == 1:
		return fmt.Sprintf("%s:%d", e.Device, v.Parts[0].Replica)
	case len(v.Parts) == 0 && len(e.Shards) == 1:
		return e.Device + ":0"
	case len(v.Parts) == 0:
		return fmt.Sprintf("%s:0-%d", e.Device, len(e.Shards)-1)
	}
	var parts []string
	for _, part := range v.Parts {
		parts = append(parts, fmt.Sprintf("%s:%d[%d:%d]", e.Device, part.Replica, part.Begin, part.End))
	}
	return strings.Join(parts, " ")
}

// kernelRows gives kernels that do the same work one row, since deep networks repeat a few blocks. A body's rows are indented.
func kernelRows(kernels []host.ExplainedKernel) [][]string {
	rows := [][]string{{"COUNT", "TURNS", "KERNEL", "SHAPE", "SCOPES", "OPS"}}
	return withoutEmptyTurns(appendKernelRows(rows, kernels))
}

func appendKernelRows(rows [][]string, kernels []host.ExplainedKernel) [][]string {
	for _, group := range groupKernels(kernels) {
		k := group.first
		rows = append(rows, []string{
			fmt.Sprint(group.count), formatTurns(k), strings.Repeat("  ", k.Depth) + k.Name, tensor.Shape(k.Shape).String(),
			firstFew(group.scopes, mostScopes), firstFew(k.Ops, mostOps),
		})
		rows = appendKernelRows(rows, group.bodies)
	}
	return rows
}

// kernelGroup is kernels that do the same work. If they are loops or branches, so do their bodies.
type kernelGroup struct {
	first  host.ExplainedKernel
	count  int
	scopes []string
	bodies []host.ExplainedKernel
}

// groupKernels groups the outermost of kernels.
func groupKernels(kernels []host.ExplainedKernel) []*kernelGroup {
	var groups []*kernelGroup
	byWork := map[string]*kernelGroup{}
	for len(kernels) > 0 {
		k, end := kernels[0], 1
		for end < len(kernels) && kernels[end].Depth > k.Depth {
			end++
		}
		var work strings.Builder
		for _, part := range kernels[:end] {
			fmt.Fprintln(&work, part.Name, part.Shape, part.Ops, part.Depth, part.Turns)
		}
		group := byWork[work.String()]
		if group == nil {
			group = &kernelGroup{first: k}
			byWork[work.String()] = group
			groups = append(groups, group)
		}
		group.count++
		group.bodies = append(group.bodies, kernels[1:end]...)
		for _, scope := range k.Scopes {
			if !slices.Contains(group.scopes, scope) {
				group.scopes = append(group.scopes, scope)
			}
		}
		kernels = kernels[end:]
	}
	return groups
}

// formatTurns is empty for a kernel outside all bodies.
func formatTurns(k host.ExplainedKernel) string {
	switch {
	case k.Depth == 0:
		return ""
	case k.Turns < 100:
		return fmt.Sprintf("%.3g", k.Turns)
	}
	return fmt.Sprintf("%.0f", k.Turns)
}

// withoutEmptyTurns drops the column TURNS from the table of a step that has no loop or branch.
func withoutEmptyTurns(rows [][]string) [][]string {
	column := slices.Index(rows[0], "TURNS")
	if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
		return rows
	}
	for i, row := range rows {
		rows[i] = slices.Delete(row, column, column+1)
	}
	return rows
}

// A kernel's row shows this many of its scopes and ops.
const mostScopes, mostOps = 2, 8

func firstFew(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, " ")
	}
	return fmt.Sprintf("%s +%d", strings.Join(names[:most], " "), len(names)-most)
}
