package conformance_test

import (
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

// mistakes gives the checks that each wrong component must fail, and no others. The pattern is for the first one's "GOT => FIX".
var mistakes = map[string]struct{ checks, pattern string }{
	"bad_call":         {"abi", `matmul\(float32\[5, 6\].* => Correct the call`},
	"calls_identity":   {"abi", `it calls the layer "identity", which no loaded module has.* => .*--plugin`},
	"loud":             {"abi", `\\x1b\[2Jgotcha\\nforged`},
	"huge_tensor":      {"abi", `would take \d+ MiB => .*smaller examples`},
	"huge_variable":    {"abi", `would take \d+ MiB`},
	"huge_initializer": {"abi", `would take \d+ MiB`},
	"no_example":       {"abi", `needs the option "units" => .*--set no_example.OPTION`},

	"fixed_batch":         {"shapes", `at batch size 3: .*reshape.* => Take the batch size from the input`},
	"all_pairs":           {"shapes", `is float32\[3, 3\], but float32\[5, 5\].* => .*Broadcasting`},
	"empty_division":      {"shapes", `with \[1 0\] rows, variable "empty_division/mean" is NaN => Guard divisions`},
	"reduced_loss":        {"shapes", `output "loss" is float32\[\] for 5 rows => .*a value for each row`},
	"inference_variable":  {"inference", `"inference_variable/w" exists only in inference`},
	"writes_in_inference": {"inference", `"writes_in_inference/calls" is written during inference.* => Write variables only when`},

	"global_state": {"determinism", `in a fresh instance => Keep all lasting state in variables`},
	"kernel_state": {"restore determinism", `in training step 3 .* in the unbroken run => Keep all lasting state`},
	"kernel_stash": {"determinism", `the gradient of input "x" .* in a fresh instance => .*nothing needs to be saved`},

	"wrong_gradient":           {"gradients", `the gradient of input "x" at \[0 0\] is .*, but finite differences give .* => Correct the custom gradient`},
	"forgotten_weight":         {"weights gradients", `"forgotten_weight/w", but no gradient .* => .*a custom gradient`},
	"wrong_auxiliary_gradient": {"gradients", `finite differences give`},
	"wrong_kernel_gradient":    {"gradients", `finite differences give`},
	"no_kernel_gradient":       {"abi", `a gradient reaches a kernel that has none`},
	"nan_gradient":             {"gradients", `is NaN => .*A select passes on`},
	"undeclared_surrogate":     {"gradients", `finite differences give 0 => .*declare surrogate_gradient`},

	"cancellation":   {"devices", `on the reference device => .*float32 cannot hold`},
	"differs_on_tpu": {"tpu", `under mirrored => .*never what it computes`},

	"forgotten_reduction":        {"replicas", `on 2 replicas with \[3 2\] rows, output .* on one replica => .*needs an all_reduce`},
	"random_forgotten_reduction": {"replicas", `on one replica => .*declare per_replica_statistics`},
	"counts_replicas":            {"replicas", `"counts_replicas/steps" is 2, but 1 on one replica => .*ONLY_FIRST_REPLICA`},
	"statistics_count_replicas":  {"replicas", `steps" is 2, but 1 on one replica`},
	"unweighted_synchronization": {"replicas", `for that shard alone.* => .*a plain MEAN`},
	"averaged_metric":            {"replicas", `the total of "sum" .* => .*not their mean`},
	"bad_variant":                {"replicas", `on one replica`},

	"transposed_logits":   {"abi", `it returned float32\[5, 4, 7\], but the logits of causal_lm are floats \[batch, time, vocabulary\]`},
	"one_cache_name":      {"abi", `the cache "keys" is used twice`},
	"sees_the_future":     {"causality mask cache", `with other tokens after it => Before the softmax, hide`},
	"classifies_padding":  {"mask", `without padding => Hide the keys where mask is false`},
	"forgotten_cache":     {"cache", `counting from token 3, .* without the cache => Pass through cache`},
	"positions_from_zero": {"cache", `without the cache => .*never from iota`},
	"forgetful_exporter":  {"gguf", `leaves out the variable model.positions.weight`},
	"headless":            {"head", `no variable is in the collection head`},
	"wrong_prefix":        {"head", `no variable's name starts with its base prefix "transformer"`},

	"unsummed_totals":  {"shapes", `the totals \[float32\[5, 6\]\] .* but \[float32\[3, 6\]\].*sum totals over the rows`},
	"summed_rows":      {"shapes", `tensor 0 of its rows is float32\[\] for 5 rows`},
	"averaged_totals":  {"replicas result mask", `the total of "totals\[0\]" .* => .*not their mean`},
	"forgotten_mask":   {"mask", `with as many masked rows again, but .* without them => Leave out`},
	"vector_result":    {"result", `its result is float32\[6\], not a scalar`},
	"result_of_a_step": {"result", `its result uses a variable, a random number or the replicas`},

	"half_statistics": {"precision", `with inputs up to 1000, \w+ overflows float16.* => Cast to float32 before squares`},
	"uncast_weight":   {"precision", `in float16 .*mul\(float16.* => .*cast weights`},
	"half_variable":   {"precision", `"half_variable/w" is float16\[\] => Create it as float32`},
	"float32_output":  {"precision", `is float32\[5, 6\] => Cast the result`},

	"ascent":              {"descent", `the squared error of "dense/bias".* => Subtract the update`},
	"matrices_only":       {"descent", `the squared error of "conv/kernel".* => .*every rank`},
	"fixed_rate":          {"descent", `halving the learning rate changes nothing`},
	"unguarded_norm":      {"zeros", `starting with gradients of zero, .* is NaN => .*Guard divisions`},
	"step_in_global":      {"restore determinism", `Keep all lasting state in variables`},
	"step_per_variable":   {"steps", `"optimizer:t" advances by 4 in an update of 4 variables`},
	"step_per_replica":    {"steps replicas", `"optimizer:t" advances by 3 in an update on 3 replicas, but by 1 on one => .*ONLY_FIRST_REPLICA`},
	"own_reduction":       {"accumulation clipping precision", `from the whole batch => Read each gradient after reduce_gradients`},
	"divides_by_replicas": {"replicas", `on one replica => .*without the replica count`},
	"lazy_momentum":       {"sparse", `"embedding/embeddings" .* from the dense gradient => .*use the dense gradient`},
	"wrong_lazy":          {"sparse", `in training step 2 .*"embedding/embeddings" .* from the dense gradient => Apply the same formula`},
	"kept_handle":         {"abi", `a handle is left over from an earlier call.* => Correct the call`},
	"average_from_zero":   {"evaluation_weights", `the evaluation weight of "dense/bias" .* => Start an average as a copy`},

	"unused_weight":          {"weights", `no output and no added loss depends on variable "unused_weight/bias" => .*Use the variable`},
	"detached_weight":        {"weights", `depends on variable "detached_weight/w", but no gradient leads back to it => stop_gradient`},
	"rounded_weight":         {"weights", `no gradient leads back to it => .*x \+ stop_gradient\(f\(x\) - x\)`},
	"untrained_router":       {"weights", `"untrained_router/router", but no gradient .* => .*weight a hard choice by its score`},
	"cancelled_weight":       {"weights", `"cancelled_weight/bias" was zero in 32 batches.* => Its effect cancels`},
	"shift_before_softmax":   {"weights", `"shift_before_softmax/shift" is only rounding error.* => Its effect cancels`},
	"shift_before_centering": {"weights", `"shift_before_centering/shift" is only rounding error`},
	"dead_adapter":           {"weights", `from the initial values, .*"dead_adapter/a" stays zero.* => .*both factors`},
	"repeated_slice":         {"weights", `36 of 72 elements had no gradient.* at \[0 6\] => .*take one part twice`},
	"half_detached_weight":   {"gradients", `cuts a part of the gradient: .*"half_detached_weight/w".* => Remove the stop_gradient`},
	"detached_branch":        {"gradients", `a stop_gradient cuts a part of the gradient`},
	"ignored_input":          {"inputs", `no result depends on the values of input "gate" => .*Use the input`},
	"cancelled_input":        {"inputs", `other values of input "gate" gave the same results.* => .*multiplied by zero`},
	"detached_input":         {"inputs", `no gradient leads back to input "x".* => Remove the stop_gradient`},

	"stale_statistics":   {"state", `"stale_statistics/mean" is read, but no write ever changes.* => .*Write it in training`},
	"unwritten_offset":   {"state", `no write ever changes it from 0 => .*If train.init is to load it`},
	"unread_statistics":  {"state", `training writes variable "unread_statistics/mean", but no result.* => .*in place of the moving ones`},
	"moves_when_frozen":  {"state", `with trainable: false, training still moves.* => .*training and trainable`},
	"lasting_dropout":    {"randomness", `a random mask, as in dropout, stays on => .*declare random_inference`},
	"lasting_layer_drop": {"randomness", `as in dropout, stays on`},
	"lasting_noise":      {"randomness", `with other random numbers => Add noise only in training`},

	"unit_rows":            {"extremes", `with zeros in input "x", .* is NaN; .* came from div.* => .*epsilon inside the root`},
	"epsilon_outside_root": {"extremes", `with zeros .*the gradient of input "x" .* came from the gradient of sqrt`},
	"unit_features":        {"extremes", `with zeros in input "x", .* is NaN`},
	"min_max":              {"extremes", `with one value throughout in input "x", .* is NaN`},
	"normalized_zeros":     {"extremes", `with the initial weights, .* is NaN => A weight that starts at zero`},
	"naive_softplus":       {"extremes", `with values near 100 .* is \+Inf; .* came from exp.* => .*Use softplus`},
	"naive_sigmoid":        {"extremes", `with values near -100 .*the gradient of input "x" .* is NaN`},
	"naive_softmax":        {"extremes", `with values near 100 .* came from exp`},
	"naive_elu":            {"extremes", `the gradient of input "x" .* is NaN.* => .*a branch that a select leaves out`},
	"mixed_up_axes":        {"replicas", `on one replica => Rows leak into each other.*a reshape in place of a transpose`},

	"truncated_recurrence":    {"gradients", `a stop_gradient cuts a part of the gradient: .*"truncated_recurrence/w"`},
	"lasting_dropout_in_loop": {"randomness", `as in dropout, stays on`},
	"wrong_gradient_in_loop":  {"gradients", `finite differences give .* => Correct the custom gradient`},
	"half_statistics_in_loop": {"precision", `mul overflows float16\[5, 3\]`},
	"endless_loop":            {"abi", `its loops may run .* ops.* => .*smaller examples`},

	"late_softplus":       {"extremes", `came from exp`},
	"ramped_dropout":      {"randomness", `with other random numbers`},
	"periodic_gradient":   {"gradients", `finite differences give`},
	"late_centering":      {"replicas", `on one replica`},
	"periodic_division":   {"zeros", `at a global_step of 49 with gradients of zero, .* is NaN`},
	"late_unguarded_norm": {"zeros", `with inputs of zero, .* is NaN`},

	"mean_of_padding":       {"mask", `with other values in the padding => Leave the padding out`},
	"padded_length":         {"mask", `for the row without its padding => .*out of every count`},
	"empty_row":             {"mask", `at \[4 0\] is NaN => A row may be all padding`},
	"carry_through_padding": {"mask", `with other values in the padding => .*keeps its carry`},

	"shard_mean_loss":   {"replicas", `output "loss" .* on one replica => .*depends on the shard's size`},
	"summed_penalty":    {"replicas", `the total of "add_loss" .* => .*a value for each row or their mean`},
	"batch_mean_loss":   {"batch_size", `output "loss" .* => Do not divide by global_rows`},
	"batch_mean_metric": {"batch_size", `the total of "sum" .* => Do not divide by global_rows`},
	"negated_loss":      {"sign", `for large random ones .* => .*its sign is probably wrong`},
	"ignored_labels":    {"inputs", `no result depends on the values of input "labels" => .*lists only the predictions`},
	"counting_loss":     {"inputs", `no gradient leads back to input "predictions".* => .*a count is a metric`},
	"root_of_error":     {"extremes", `with zeros in every input, .* came from the gradient of sqrt`},
	"log_of_sigmoid":    {"extremes", `with values near 100 in input "logits", .* came from log`},
	"log_of_labels":     {"extremes", `with its min and its max in input "labels", .* is NaN.* => The declared range includes its ends`},
	"relative_error":    {"extremes", `with zeros in input "labels", .*the total of "sum" is \+Inf`},

	"unwritten_slot":         {"state", `slot "dense/bias:m" is read, but no write ever changes.* => .*Write it in each update`},
	"unfed_slot":             {"state", `slot "dense/bias:m" is read, but no write ever changes`},
	"unread_slot":            {"state", `slot "dense/bias:m" is written, but no later update.* => .*the gradient in place of the slot`},
	"forgetful_slot":         {"state", `is written, but no later update.* => .*leaves out its old one`},
	"decay_only":             {"descent", `the opposite gradients take "dense/bias" to the same place => .*only the weight decay`},
	"growing_decay":          {"descent", `with gradients of zero, every element .* grows.* => .*decay probably has the wrong sign`},
	"unsigned_step":          {"descent", `the squared error .* => .*keep the gradient's sign`},
	"squared_rate":           {"descent", `leaves a quarter of the first update.* => Multiply each step once`},
	"fixed_rate_for_vectors": {"descent", `halving the learning rate changes nothing for "dense/bias"`},
	"needs_an_axis":          {"shapes", `for a variable of shape \[\], .*no axis -1.* => Ask for a variable's rank`},
	"late_overflow":          {"zeros", `a global_step of 1000000, .* is NaN`},
	"slower_on_tpu":          {"tpu", `"dense/bias" .* under mirrored`},

	"climbing_method":   {"descent", `the job's loss on that batch went from .* => .*not of its negative`},
	"idle_generator":    {"descent", `no trainable variable of "generator" moved.* => Its gradient is probably cut`},
	"unguarded_sam":     {"zeros", `with inputs of zero, .* is NaN => The norm of a gradient`},
	"sam_in_place":      {"learning_rate", `after other rows => A perturbation of the variables is probably not undone`},
	"method_in_global":  {"restore determinism", `Keep all lasting state in variables`},
	"unwritten_average": {"state", `"method:loss" is read, but no write ever changes`},
	"summed_over_shard": {"accumulation replicas", `from the whole batch => Take means with batch_mean`},
	"undeclared_mixup":  {"accumulation replicas", `from the whole batch => .*declare per_replica_statistics`},
	"half_loss":         {"precision", `in float16 .* in float32 => Compute in float32`},
	"teacher_from_zero": {"evaluation_weights", `the evaluation weight of .* => Start an average as a copy`},
}

// warnings gives the check and the pattern of each component that may be right.
var warnings = map[string]struct{ check, pattern string }{
	"odd_like":            {"inputs", `input "gate" => .*nothing but its shape`},
	"odd_held_mean":       {"gradients", `cuts a part of the gradient: the gradient of input "x"`},
	"odd_sampling":        {"randomness", `seems to sample from a learned distribution`},
	"odd_anchor":          {"state", `"dense/bias:start" starts as a copy of its weight.* => .*keep the initial weights`},
	"odd_sqrt":            {"extremes", `with its min throughout .* => The declared range includes its ends`},
	"odd_cancelled_scale": {"weights", `"odd_cancelled_scale/gain" is only rounding error`},
	"odd_similarity":      {"sign", `for predictions that agree with the labels.* => .*its sign is probably wrong`},
	"odd_likelihood":      {"sign", `for predictions that agree with the labels`},
	"odd_climber":         {"descent", `the logged loss on one batch rose in each step.* => .*not of its negative`},
	"odd_never_due":       {"state", `slot "dense/bias:scale" kept its initial value.* => The condition`},
	"odd_no_scalars":      {"shapes", `give scalars to another optimizer => .*in a group`},
}

// earned gives checks that a right component must pass and not skip, since they are what it is in the gallery for.
var earned = map[string]string{
	"ok_kernel": "gradients", "ok_kinks": "gradients", "ok_stop_gradient": "gradients",
	"ok_counter": "restore state", "ok_noise": "replicas",
	"ok_tally": "result mask", "ok_lazy": "sparse", "ok_sign": "steps", "ok_outside": "tpu", "ok_cholesky": "gradients precision",
	"ok_recurrence": "gradients replicas", "ok_quantizer": "weights gradients", "ok_exp": "extremes", "ok_log": "extremes",
	"ok_centering": "state", "ok_lookahead": "state", "ok_critic": "sign", "ok_teacher": "state evaluation_weights", "ok_gan": "replicas",
	"ok_decoder":     "gradients replicas causality mask cache head",
	"ok_masked_mean": "mask", "ok_positions": "weights mask",
}

func withStatus(c conformance.Component, status conformance.Status) (names []string, checks []conformance.Check) {
	for _, check := range c.Checks {
		if check.Status == status {
			names = append(names, check.Name)
			checks = append(checks, check)
		}
	}
	return names, checks
}

func TestGallery(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	report := run(t, gallery(t), conformance.Options{})
	raw := run(t, write(t, "raw.wasm", wattest.Assemble(t, ownReduction)), conformance.Options{})
	if report.Passed || strings.Contains(report.String(), "\x1b") {
		t.Errorf("the report passes, or holds a plugin's escape sequence")
	}
	canFail, seen := map[string]bool{}, map[string]bool{}
	for _, c := range slices.Concat(report.Components, raw.Components) {
		seen[c.Name] = true
		for _, check := range c.Checks {
			canFail[check.Name] = canFail[check.Name] || check.Status == conformance.Failed
			isExplained := check.Status == conformance.Passed || check.Reason != "" ||
				(check.Expected != "" && check.Got != "" && check.Fix != "")
			if !isExplained {
				t.Errorf("the %s check of %s lacks its explanation", check.Name, c.Name)
			}
		}
		if problem := misjudged(c); problem != "" {
			t.Errorf("%s:\n%v", problem, conformance.Report{Components: []conformance.Component{c}})
		}
	}
	for name, fails := range canFail {
		if !fails {
			t.Errorf("no planted mistake fails the %s check", name)
		}
	}
	for _, names := range []iter.Seq[string]{maps.Keys(mistakes), maps.Keys(warnings), maps.Keys(earned)} {
		for name := range names {
			if !seen[name] {
				t.Errorf("the gallery has no %s", name)
			}
		}
	}
}

// misjudged says how a component's outcome differs from the tables, if it does.
func misjudged(c conformance.Component) string {
	failed, failures := withStatus(c, conformance.Failed)
	mistake, isWrong := mistakes[c.Name]
	switch {
	case isWrong == (strings.HasPrefix(c.Name, "ok_") || strings.HasPrefix(c.Name, "odd_")):
		return "its name and the tables disagree"
	case strings.Join(failed, " ") != mistake.checks:
		return fmt.Sprintf("it failed %q, want %q", failed, mistake.checks)
	case isWrong && !regexp.MustCompile(mistake.pattern).MatchString(failures[0].Got+" => "+failures[0].Fix):
		return "the message does not match " + mistake.pattern
	case isWrong:
		return ""
	}
	for _, check := range c.Checks {
		w, want := check.Warning, warnings[c.Name]
		switch {
		case (w != nil) != (check.Name == want.check):
			return fmt.Sprintf("want a warning from %q alone", want.check)
		case w != nil && !regexp.MustCompile(want.pattern).MatchString(w.Got+" => "+w.Fix):
			return "the warning does not match " + want.pattern
		case check.Status != conformance.Passed && slices.Contains(strings.Fields(earned[c.Name]), check.Name):
			return "it must pass " + check.Name
		}
	}
	return ""
}

func TestAnOlderModuleIsOnlyWarnedOfWhatItCouldNotDeclare(t *testing.T) {
	t.Parallel()
	warned := []string{"lasting_noise", "moves_when_frozen", "ignored_labels", "detached_input", "detached_branch", "needs_an_axis"}
	failing := []string{"lasting_dropout", "unused_weight", "detached_weight", "half_detached_weight", "unit_rows", "unwritten_slot"}
	report := conformance.RunAsVersion10(t, gallery(t), slices.Concat(warned, failing))
	for _, c := range report.Components {
		failed, _ := withStatus(c, conformance.Failed)
		hasWarning := slices.ContainsFunc(c.Checks, func(check conformance.Check) bool { return check.Warning != nil })
		if mayBeMeant := slices.Contains(warned, c.Name); hasWarning != mayBeMeant || (len(failed) == 0) != mayBeMeant {
			t.Errorf("want a warning in place of a failure: %v\n%v", mayBeMeant, conformance.Report{Components: []conformance.Component{c}})
		}
	}
	if !strings.HasSuffix(report.String(), ", 6 with a warning") || !strings.Contains(report.String(), "  warning   randomness\n") {
		t.Errorf("the report does not show its warnings:\n%v", report)
	}
}

func TestReleasedPluginsPass(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("../../internal/promises/testdata/releases/*/*.wasm")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no released plugins: %v", err)
	}
	for _, path := range paths {
		conformance.Test(t, path, conformance.Options{})
	}
}
