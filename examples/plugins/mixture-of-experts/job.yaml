model:
  - {type: mixture_of_experts, name: pairs, units: 3, balance: 0.5}
  - {type: mixture_of_experts, name: switch, units: 4, experts: 3, top_k: 1, balance: 0.5}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.1}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
