package model

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Call serves call_model.
func (s *methodStep) Call(request trace.ModelCall) (trace.ModelResult, error) {
	batch, err := s.batchWith(request.Columns, request.Masks)
	if err != nil {
		return trace.ModelResult{}, err
	}
	call, err := s.callOf(request, batch)
	if err != nil {
		return trace.ModelResult{}, err
	}
	result, err := s.function.Apply(s.t, call)
	if err != nil {
		return trace.ModelResult{}, err
	}
	answer := trace.ModelResult{
		Outputs: result.Outputs[:len(request.Outputs)], Variables: s.variablesOf(result.Values, call.Values, request.Loss),
	}
	if request.Loss {
		answer.Loss, err = s.loss(result, batch, call.Mode)
	}
	s.reports.Add(result.Reports)
	return answer, err
}

// batchWith returns the batch with some columns and masks replaced.
func (s *methodStep) batchWith(columns, masks map[string]*graph.Value) (shard, error) {
	batch := maps.Clone(s.batch)
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		c, exists := batch[name]
		if !exists {
			return nil, s.noColumn(name)
		}
		var err error
		c.values, err = s.inPlaceOf(c.values.Type, columns[name])
		if err != nil {
			return nil, fmt.Errorf("the column %q %w", name, err)
		}
		batch[name] = c
	}
	for _, name := range slices.Sorted(maps.Keys(masks)) {
		c, exists := batch[name]
		if !exists {
			return nil, s.noColumn(name)
		}
		var err error
		c.mask, err = s.inPlaceOf(maskOf(c.values.Type), masks[name])
		if err != nil {
			return nil, fmt.Errorf("the mask of %q %w", name, err)
		}
		batch[name] = c
	}
	return batch, nil
}

// inPlaceOf returns a method's tensor as a replica's rows of that type. Floats of any width will do for floats.
func (s *methodStep) inPlaceOf(want tensor.Type, value *graph.Value) (*graph.Value, error) {
	if value.DType.IsFloat() && want.DType.IsFloat() {
		value = s.t.Cast(value, want.DType)
	}
	if !value.Equal(want) {
		return nil, fmt.Errorf("is %v, but what replaces it is %v", want, value.Type)
	}
	return s.t.Op("per_replica", value), nil
}

// callOf lists the request's outputs first, and then what the job's loss needs.
func (s *methodStep) callOf(request trace.ModelCall, batch shard) (Call, error) {
	call := Call{Values: batch.inputs(s.t, s.function), Mode: s.mode(request.Mode), Widens: true}
	for _, name := range slices.Sorted(maps.Keys(request.Values)) {
		ref, err := s.findValue(name)
		if err != nil {
			return call, err
		}
		value := request.Values[name]
		want := s.outputs[ref].shape
		if len(want) > 0 && want[0] == BatchAxis && !value.Shape.Equal(want.With(0, s.t.Rows())) {
			return call, misfit("%q has the shape %v here, but its given value has %v", ref, want.With(0, s.t.Rows()), value.Shape)
		}
		call.Values[ref] = s.t.Op("per_replica", value)
	}
	for _, name := range request.Outputs {
		ref, err := s.findValue(name)
		if err != nil {
			return call, err
		}
		call.Outputs = append(call.Outputs, ref)
	}
	if !request.Loss {
		return call, nil
	}
	if len(s.heads) == 0 {
		return call, misfit("it asks for the job's loss, but the job has none; give it one, such as `loss: softmax_cross_entropy`")
	}
	for _, h := range s.heads {
		call.Outputs = append(call.Outputs, h.Output)
	}
	call.Outputs = append(call.Outputs, s.lastLayers()...)
	return call, nil
}

// findValue reads the name of an input or of a layer's result.
func (s *methodStep) findValue(name string) (job.Ref, error) {
	ref := job.ParseRef(name)
	column, isColumn := ref.Column()
	if !isColumn {
		ref, err := s.config.Job.FindOutput(name)
		if err != nil {
			return ref, misfit("%w", err)
		}
		return ref, nil
	}
	if _, isInput := s.function.Inputs[column]; !isInput {
		return ref, misfit("the model has no input %.80q; it has %s", column, listOf(slices.Sorted(maps.Keys(s.function.Inputs))))
	}
	return ref, nil
}

// lastLayers returns those that no other layer reads. They may add losses or keep state, so they run with the job's loss.
func (s *methodStep) lastLayers() []job.Ref {
	isRead := map[string]bool{}
	for _, layer := range s.function.Layers {
		for _, input := range layer.Inputs {
			isRead[input.Layer] = true
		}
	}
	return slices.DeleteFunc(s.function.AllOutputs(), func(ref job.Ref) bool { return isRead[ref.Layer] })
}

// loss returns the job's loss of all the step's rows. Each mean divides by its count in the whole step, so one backward pass serves.
func (s *methodStep) loss(result *Result, batch shard, mode trace.Mode) (*graph.Value, error) {
	t := s.t
	all, err := s.scoreResult(s.ctx, t, result, batch, mode)
	if err != nil {
		return nil, err
	}
	share := t.Scalar(tensor.Float32, 0)
	for _, loss := range all.losses {
		own, err := s.shareOf(loss)
		if err != nil {
			return nil, err
		}
		if loss.Name != "" {
			s.terms = append(s.terms, trace.Summary{Name: loss.Score(lossScore), Share: own})
		}
		share = t.Add(share, t.Scale(own, loss.Weight))
	}
	for _, added := range all.Losses {
		share = t.Add(share, s.ofStep(added))
	}
	totals, err := s.transaction.Total(share)
	if err != nil {
		return nil, err
	}
	return s.addRegularizers(t, totals[0], 1, mode)
}

// shareOf returns this shard's part of one loss, before its weight.
func (s *methodStep) shareOf(loss scored) (*graph.Value, error) {
	t, tx := s.t, s.transaction
	if loss.Reduction == "sum" {
		return loss.sum, nil
	}
	if loss.kept == nil { // the count goes with the rows
		return s.ofStep(t.Div(loss.sum, loss.count)), nil
	}
	count, err := tx.SumOverBatches(loss.count)
	if err != nil {
		return nil, err
	}
	return t.Div(loss.sum, atLeastOne(t, count)), nil
}
