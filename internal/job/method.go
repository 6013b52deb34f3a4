package job

import (
	"slices"

	"github.com/trainhost/trainhost/abi"
)

// Method is the component that owns the training step.
type Method struct {
	Component
	// Outputs is set by Bind. It holds the layers that predict and export give, if the job names them.
	Outputs []Ref
	// HostPos is where the job has the method's `host` key, or else the method.
	HostPos Position

	outputs []string
}

var (
	methodSchema     = schema{owner: "method", others: []string{"type", "host"}}
	methodHostSchema = schema{owner: "method: host", options: []abi.Option{{Name: "output", Type: abi.TypeStrings}}}
)

func (r reader) method(n *node) error {
	if n.isNull() {
		return nil
	}
	component, _, err := methodSchema.component(n)
	if err != nil {
		return err
	}
	method := &Method{Component: component, HostPos: component.Pos}
	host := n.get("host")
	if !host.isNull() {
		method.HostPos = host.pos
	}
	options, err := methodHostSchema.bindMap(host, Position{})
	method.outputs = valueOf[[]string](options, "output")
	r.job.Method = method
	return err
}

// bindMethod leaves the method that it was given as it was, so copies of a job can share it.
func (j *Job) bindMethod(catalog Catalog) error {
	if j.Method == nil {
		return nil
	}
	method := *j.Method
	definition, err := catalog.find("method", method.Component, abi.KindMethod)
	if err != nil {
		return err
	}
	if err := checkHostKeys("method", method.Component, definition, methodHostSchema); err != nil {
		return err
	}
	method.Options, err = optionsOf("method", definition, methodSchema).bind(method.given, method.Pos)
	if err != nil {
		return err
	}
	if len(j.Losses) == 0 && !definition.OwnLoss {
		return method.Pos.Errorf("method: %v minimizes the job's loss, so the job needs one, such as `loss: softmax_cross_entropy`",
			definition)
	}
	method.Outputs = nil
	for _, name := range method.outputs {
		output, err := j.FindOutput(name)
		if err != nil {
			return method.HostPos.Errorf("method: output: %w", err)
		}
		if !slices.Contains(method.Outputs, output) {
			method.Outputs = append(method.Outputs, output)
		}
	}
	j.Method = &method
	return nil
}

func (m *Method) fields() fields {
	f := fields{}.add("type", m.Type).addAll(m.Options)
	var outputs []string
	for _, output := range m.Outputs {
		outputs = append(outputs, output.String())
	}
	if outputs != nil {
		f = f.add("host", fields{}.add("output", outputs))
	}
	return f
}
