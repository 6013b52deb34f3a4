package main

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
)

func printProfile(w io.Writer, p *host.Profile) error {
	if p == nil {
		return nil
	}
	var forward, backward time.Duration
	for _, layer := range p.Layers {
		forward, backward = forward+layer.Forward, backward+layer.Backward
	}
	ms := func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()*1e3) }
	share := func(d time.Duration) string {
		return fmt.Sprintf("%.1f%%", 100*float64(d)/float64(max(1, forward+backward)))
	}

	layers := [][]string{{"LAYER", "FORWARD", "BACKWARD", "BOTH", "SHARE"}}
	addLayer := func(l host.ProfiledLayer) {
		layers = append(layers, []string{l.Name, ms(l.Forward), ms(l.Backward), ms(l.Forward + l.Backward), share(l.Forward + l.Backward)})
	}
	for _, layer := range p.Layers {
		addLayer(layer)
	}
	addLayer(host.ProfiledLayer{Name: "(all)", Forward: forward, Backward: backward})

	kernels := [][]string{{"TIME", "SHARE", "COUNT", "TURNS", "PASS", "KERNEL", "SHAPE", "SCOPES", "OPS"}}
	for _, k := range p.Kernels {
		pass := "forward"
		if k.Backward {
			pass = "backward"
		}
		kernels = append(kernels, []string{
			ms(k.Elapsed), share(k.Elapsed), fmt.Sprint(k.Count), formatTurns(k.ExplainedKernel), pass,
			k.Name, tensor.Shape(k.Shape).String(), firstFew(k.Scopes, mostScopes), firstFew(k.Ops, mostOps),
		})
	}
	var out bytes.Buffer
	writeSection(&out, "Layers, in milliseconds a batch", layers)
	writeSection(&out, "Kernels, in milliseconds a batch", withoutEmptyTurns(kernels))
	_, err := out.WriteTo(w)
	return err
}
