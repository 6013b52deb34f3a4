# Each of an image's 16 patches goes to 2 of 8 experts. The model gets over 98% of the test images right. Its busiest expert
# ends with under 16% of the tokens, where 12.5% would be even; metrics.jsonl has that share as mixture/busiest.
#
#   trainhost plugin build examples/plugins/mixture-of-experts -o mixture-of-experts.wasm
#   trainhost run examples/plugins/mixture-of-experts/shapes.yaml --plugin mixture-of-experts.wasm
model:
  - {type: conv2d, filters: 8, kernel_size: 5, strides: 2}
  - {type: batch_norm, momentum: 0.9}
  - {type: relu}
  - {type: conv2d, filters: 16, kernel_size: 5}
  - {type: batch_norm, momentum: 0.9}
  - {type: mixture_of_experts, name: mixture, experts: 8, top_k: 2, units: 8, balance: 0.3}
  - {type: global_avg_pool2d}
  - {type: dense, units: 10}
loss: softmax_cross_entropy
optimizer:
  type: adam
  learning_rate: {type: cosine_decay, initial_learning_rate: 0.02, decay_steps: 768}
data: {train: shapes}
train: {batch_size: 32, epochs: 3}
