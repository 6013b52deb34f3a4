// Components: what they say about themselves, and what they can ask of the running call.
#pragma once

#include "architecture.h"
#include "gguf.h"
#include "kernel.h"
#include "variable.h"

typedef struct th_option th_option;
typedef struct {
  const th_option *at;
  size_t count;
} th_options;
#define TH_OPTIONS(...) TH_LIST(th_options, th_option, __VA_ARGS__)

// A setting that a job can give a component. The host checks it before the component sees it.
struct th_option {
  const char *name;
  th_type type;
  const char *doc;
  // The default. With neither this nor required, the option is absent unless the job sets it.
  th_value preset;
  bool required;
  // The value for `trainhost plugin test`. A required option needs one.
  th_value example;
  // Inclusive and exclusive bounds on each number.
  th_value min, max, above, below;
  // The values of a string, or the words that may stand in place of ints.
  th_strings choices;
  // The options inside a record. Their presets apply only if the record itself exists.
  th_options fields;
  // The value that a job's null stands for. Without it, null is the same as leaving the option out.
  th_value if_null;
};

// A tensor that a component takes.
typedef struct {
  const char *name;
  // "float" (the default), "int" or "any".
  const char *dtype;
  // An example of one row, and the range of its values. Left out, they are the host's choice.
  // TH_SHAPE() is a row of one number.
  th_ints shape;
  th_value min, max;
  // The last input may repeat; an input and those after it may be left out.
  bool variadic, optional;
} th_input;

typedef TH_LIST_OF(th_input) th_inputs;
#define TH_INPUTS(...) TH_LIST(th_inputs, th_input, __VA_ARGS__)

typedef struct {
  const char *name;
  void (*run)(th_kernel_call call);
} th_kernel;

typedef TH_LIST_OF(th_kernel) th_kernels;
#define TH_KERNELS(...) TH_LIST(th_kernels, th_kernel, __VA_ARGS__)

// Scalars whose totals over a data set the host divides.
typedef struct {
  th_tensor sum, count;
} th_measurement;

// What a metric remembers if it is no ratio of two sums.
typedef struct {
  // Summed over all batches and replicas, so their shapes cannot depend on the rows. Count in
  // int32, which is exact.
  th_tensors totals;
  // Joined along their first axis, which is the batch, in the order of the data.
  th_tensors rows;
} th_tally;

// A gradient of some rows. Indices are distinct, and padded with ones that th_gather reads as zeros
// and scatters ignore.
typedef struct {
  th_tensor indices, values;
  // The same gradient with zeros in the other rows. It costs nothing unless it is used.
  th_tensor dense;
} th_sparse;

// A variable to train, with its reduced gradient.
typedef struct {
  th_variable variable;
  const char *name;
  th_strings collections;
  // The optimizer's options, with those that the job's groups set for this variable.
  th_record options;
  th_tensor grad, rate;
  // Its indices exist if the gradient is sparse and the optimizer has update_sparse.
  th_sparse sparse;
} th_target;

typedef TH_LIST_OF(th_target) th_targets;

// A layer, loss, metric, optimizer, method or architecture. Exactly one of the functions from
// forward to forward_tokens is set, and that decides the kind.
typedef struct {
  const char *name, *doc;
  th_options options;
  // The default is one float input for a layer or an unsupervised component, and otherwise float
  // predictions and labels. A method lists the columns of the data that it reads, if the model and
  // the losses may not.
  th_inputs inputs;
  // The names of a layer's results, if it has several, and of the variables that it may create.
  th_strings outputs, variables;
  // "higher" or "lower", for a metric that says which way early stopping should go.
  const char *better;
  // A row's result depends on the other rows of its replica.
  bool per_replica_statistics;
  // The gradient is not the derivative, on purpose.
  bool surrogate_gradient;
  // It draws random numbers in inference on purpose, as Monte Carlo dropout does.
  bool random_inference;
  // The method computes its own losses, so that a job with it needs none.
  bool own_loss;
  // For a method that needs a particular model: the YAML of the job's keys that
  // `trainhost plugin test` trains it with.
  const char *example_job;
  // The sparse rule skips the rows without a gradient on purpose, as in lazy Adam.
  bool lazy_sparse;
  // An optimizer's default rate.
  double learning_rate;
  th_kernels kernels;
  // An architecture has the tasks whose classes it names.
  th_class_names class_names;
  // Its base_model_prefix in transformers, which a checkpoint may leave out of its names.
  const char *base_prefix;
  // The option that holds its number of positions. A text may have that many tokens, less the
  // reserved ones.
  const char *positions_option;
  int reserved_positions;

  // A layer. The first axis is the batch, and may be empty.
  th_tensor (*forward)(th_record options, th_tensor x);
  // A layer with several inputs or outputs.
  th_tensors (*forward_many)(th_record options, th_tensors inputs);
  // A loss for each row, or for each position of each row. The host reduces them.
  th_tensor (*loss)(th_record options, th_tensor predictions, th_tensor labels);
  th_measurement (*measure)(th_record options, th_tensor predictions, th_tensor labels);
  // A loss or a metric of the predictions alone. It takes no target, so it needs no labels.
  th_tensor (*unsupervised_loss)(th_record options, th_tensor predictions);
  th_measurement (*unsupervised_measure)(th_record options, th_tensor predictions);
  // A metric such as F1 or the area under a curve, which needs .result too. The bool mask has the
  // labels' shape, and is false where a label is ignored or padding and must not count. If .inputs
  // lists only the predictions, labels and mask are TH_NO_TENSOR.
  th_tally (*tally)(th_record options, th_tensor predictions, th_tensor labels, th_tensor mask);
  // An optimizer's rule for one variable. It runs in the cross-replica context, on a gradient that
  // is already summed, accumulated, unscaled and clipped.
  void (*update)(th_record options, th_variable v, th_tensor grad, th_tensor rate);
  // An optimizer that needs all variables at once, for a global norm or shared state.
  void (*update_all)(th_record options, th_targets targets);
  // A method, which takes a training step as method.h describes, and returns the loss to log.
  th_tensor (*step)(th_record options);
  // An architecture, which returns logits. The task is "causal_lm" or "classification".
  th_tensor (*forward_tokens)(th_record options, const char *task, th_tokens tokens);

  // With .tally: turns the tally of all the data into a scalar, which is NaN where the metric is
  // undefined. Its totals are all floats. The host computes it once an evaluation, in float64.
  th_tensor (*result)(th_record options, th_tally tally);
  // Optional, for an architecture: describes its language model for llama.cpp, or fails for a
  // setting that llama.cpp cannot express.
  void (*gguf)(th_record options, th_gguf_file file);
  // Optional: the rule for gradients that touch only some rows, which otherwise read as dense.
  void (*update_sparse)(th_record options, th_variable v, th_sparse grad, th_tensor rate);
  // Optional, for an optimizer or a method: what evaluation and the saved model use for v, or
  // TH_NO_TENSOR for v itself.
  th_tensor (*evaluation_weight)(th_record options, th_variable v);
} th_component;

// Lists the addresses of the module's components. It stands once in a module.
#define TH_EXPORT(...) const th_component *const th_components[] = {__VA_ARGS__, NULL}
extern const th_component *const th_components[];

// Whether a training step is being traced, and not inference.
bool th_training(void);

// Whether the job lets this layer learn.
bool th_trainable(void);

// The dtype that layers take and return: 16 bits under mixed precision.
th_dtype th_compute_dtype(void);

// The number of updates so far, as an int64 scalar. In a saved model it is that of its weights.
th_tensor th_global_step(void);

// The optimizer's updates before this one, as an int64 scalar. It is th_global_step, unless a
// method applies the optimizer more or less often than once a step. Only optimizers have it.
th_tensor th_step(void);

// In .tally and .result, what the labels stand for: "class_numbers", "one_hot", "binary",
// "probabilities", or the "values" of a regression.
const char *th_label_kind(void);

// There, what turns the predictions into probabilities: "sigmoid", "softmax", or "" for nothing.
const char *th_activation(void);

// There, the class that a metric of one class should take by default: the rarest of named classes,
// or else 1.
int64_t th_positive_class(void);

// Says, in .tally, that the result is that of one class. The run then tells the user which.
void th_name_class(int64_t index);

// Runs another layer, from any loaded module, and returns its outputs. options is a TH_RECORD, or
// TH_NONE. Its variables are called LAYER/name/VARIABLE, and two calls by one name share them.
th_tensors th_call(const char *component, const char *name, th_value options, th_tensors inputs);

// th_call for the value of an option of TH_TYPE_LAYER, which th_get_record reads.
th_tensors th_call_inner(th_record layer, const char *name, th_tensors inputs);

// Says that a layer does not give these of its declared outputs with its present options, and
// returns only the others. The first cannot be omitted. A job that reads one is refused, and a
// calling layer gets TH_NO_TENSOR in its place.
void th_omit(th_strings outputs);

// Adds to the training loss the mean, over the global batch, of a scalar or of values per row.
void th_add_loss(th_tensor value);

// Writes that mean to the metrics of each step, as LAYER/name.
void th_summary(const char *name, th_tensor value);

// Shows the first images of the global batch in TensorBoard, at intervals during training. They are
// [rows, height, width], or [rows, height, width, channels] with 1, 3 or 4 channels. Floats go from
// 0 to 1, and integers to 255.
void th_image_summary(const char *name, th_tensor images);

// Shows the distribution of values over the global batch in TensorBoard, at the same intervals.
void th_histogram_summary(const char *name, th_tensor values);

// Logs the start of value when the step runs, a limited number of times.
void th_debug_print(const char *label, th_tensor value);
