# Masked values, states that start other layers, and the less usual options of the recurrent layers.
model:
  - {type: masking, mask_value: -1}
  - {type: bidirectional, name: encoder, layer: {type: gru, units: 3, reset_after: false, return_sequences: true, return_state: true}, merge_mode: mul}
  - {type: lstm, name: decoder, units: 3, activation: softsign, recurrent_activation: hard_sigmoid, use_bias: false, go_backwards: true, return_sequences: true, inputs: ['input:prompt', 'encoder:forward_h', 'encoder:backward_h']}
  - {type: multi_head_attention, name: attend, num_heads: 2, key_dim: 2, output_shape: 5, inputs: [decoder, encoder]}
  - {type: global_avg_pool1d}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.2, momentum: 0.5}
data: {train: data.safetensors, shuffle: false}
train: {steps: 4, batch_size: 6, init: init.safetensors}
