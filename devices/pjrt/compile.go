package pjrt

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/recompute"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/safetext"
)

type executable struct {
	device *device
	teams  []team
	// texts has an entry for each use of a compiled program.
	texts []string
	// tempBytes is the most of the process's memory that XLA works in during one stage.
	tempBytes       int
	recomputedBytes int
}

// compiled is a program that the stages with the same text share.
type compiled struct {
	*capiExecutable
	users int
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	if err := d.checkReplicas(len(p.Replicas)); err != nil {
		return nil, err
	}
	if d.fusesAttention {
		if e := d.compileFused(p); e != nil {
			return e, nil
		}
	}
	return d.compile(p)
}

func (d *device) compile(p devices.Program) (devices.Executable, error) {
	teams, recomputed, err := d.plan(p)
	if err != nil {
		return nil, err
	}
	e := &executable{device: d, teams: teams, recomputedBytes: recomputed}
	for s := range programsOf(teams) {
		if err := e.compile(s, s.Replicas); err != nil {
			return nil, errors.Join(err, e.Close())
		}
	}
	return e, nil
}

// compileError is XLA's refusal of a program.
type compileError struct {
	platform string
	cause    error
}

func (e *compileError) Error() string {
	return fmt.Sprintf("XLA cannot compile the step for %s: %s; "+
		"`trainhost explain --stablehlo` prints the program, and --device cpu runs it without XLA",
		e.platform, safetext.Line(e.cause.Error()))
}

// compile compiles each text once.
func (e *executable) compile(s *stage, replicas int) error {
	d, text := e.device, s.program.Text
	if d.compiled[text] == nil {
		program, err := d.client.Compile(text, replicas)
		if _, isFull := errors.AsType[*outOfMemoryError](err); isFull { // a TPU's compiler plans all of the memory
			return err
		}
		if err != nil {
			return &compileError{platform: d.client.Platform, cause: err}
		}
		d.compiled[text] = &compiled{capiExecutable: program}
	}
	d.compiled[text].users++
	e.texts = append(e.texts, text)
	s.executable = d.compiled[text].capiExecutable
	if !d.inHostMemory() {
		return nil
	}
	temp, err := s.executable.TempBytes()
	e.tempBytes = max(e.tempBytes, replicas*temp)
	return err
}

func (e *executable) Close() (err error) {
	d := e.device
	if d.client == nil { // the device has released everything
		return nil
	}
	for _, text := range e.texts {
		program := d.compiled[text]
		program.users--
		if program.users == 0 {
			delete(d.compiled, text)
			err = errors.Join(err, program.Close())
		}
	}
	e.texts = nil
	return err
}

// Plan lists the first replica's stages. It counts the memory between stages, and XLA's own where that is the process's.
func (e *executable) Plan() (plan devices.Plan) {
	plan.ScratchBytes = e.tempBytes
	plan.RecomputedBytes = e.recomputedBytes
	plan.Rounding = e.rounding()
	for _, t := range e.teams {
		for s, at := range walkStages(t.stages) {
			plan.ActivationBytes += s.Replicas * s.heldBytes()
			if t.first == 0 {
				plan.Kernels = append(plan.Kernels, s.kernel(at))
			}
		}
		for _, output := range t.graph.Outputs { // which are downloaded
			plan.ScratchBytes += t.size * output.Bytes()
		}
		for _, n := range t.graph.Nodes {
			if n.Op.Name == "input" && e.device.inHostMemory() { // this run's copy, and the next one's
				plan.ScratchBytes += 2 * t.size * n.Outputs[0].Bytes()
			}
		}
	}
	return plan
}

// rounding hashes the programs and what they are compiled for, since XLA fuses and rounds by both.
func (e *executable) rounding() string {
	hash, client := sha256.New(), e.device.client
	if client.library.IsForGPUs() && determinismOff.MatchString(xlaFlags()) {
		return rand.Text() // no other process is sure to get the same bits
	}
	fmt.Fprintln(hash, client.Platform, client.Devices[0].Kind, xlaFlags(), client.library.Version())
	if e.device.inHostMemory() {
		fmt.Fprintln(hash, cpu.X86, cpu.ARM64)
	}
	for _, text := range e.texts {
		fmt.Fprintln(hash, text)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// heldBytes is the memory of a stage's results. A driven scan has a second copy of its sequences and stacks on the host.
func (s *stage) heldBytes() (bytes int) {
	held := s.Results
	if s.kind == hostDriven {
		n := s.Nodes[0]
		sequences := n.Inputs[n.Attrs.Int("carries"):][:n.Attrs.Int("sequences")]
		held = slices.Concat(held, sequences, n.Outputs)
	}
	for _, v := range held {
		bytes += v.Bytes()
	}
	return bytes
}

func (s *stage) kernel(at nesting) devices.Kernel {
	k := devices.Kernel{Name: string(s.kind), Depth: at.depth, Turns: at.turns}
	seen := map[graph.Origin]bool{}
	for _, n := range s.Nodes {
		k.Ops = append(k.Ops, n.Op.Name)
		if !seen[n.Origin] {
			seen[n.Origin] = true
			k.Origins = append(k.Origins, n.Origin)
		}
	}
	return k
}

// StableHLO returns the modules that a program becomes, with a comment for what the host does between them.
// It needs no library, and divides long loops as for the CPU's.
func StableHLO(p devices.Program) (string, error) {
	p, _, err := recompute.Program(p)
	if err != nil {
		return "", err
	}
	teams, err := formTeams(p, cpuTarget)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, t := range teams {
		if slices.Index(p.Replicas, t.graph) < t.first {
			continue
		}
		if len(teams) > 1 {
			fmt.Fprintf(&text, "// Replica %d, and each other with as many rows\n", t.first)
		}
		for s, at := range walkStages(t.stages) {
			if at.depth > 0 {
				fmt.Fprintf(&text, "// In a body at depth %d, up to %.0f times a step:\n", at.depth, at.turns)
			}
			if s.kind == onDevice {
				text.WriteString(s.program.Text + "// -----\n")
			} else {
				fmt.Fprintf(&text, "// %s in %s: %s\n", s.kind, safetext.Line(s.Nodes[0].Origin.Scope), strings.Join(s.kernel(at).Ops, " "))
			}
		}
	}
	return strings.TrimSuffix(text.String(), "// -----\n"), nil
}
