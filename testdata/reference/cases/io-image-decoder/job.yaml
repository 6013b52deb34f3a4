# output_padding, dilation, bilinear interpolation and attention along one axis of an image.
model:
  - {type: multi_head_attention, name: attend, num_heads: 2, key_dim: 2, attention_axes: 2}
  - {type: conv2d_transpose, name: up, filters: 4, kernel_size: [4, 3], strides: 2, padding: same, output_padding: [1, 0]}
  - {type: group_norm, name: norm, groups: -1, center: false}
  - {type: conv2d_transpose, name: wide, filters: 2, kernel_size: 2, dilation_rate: [2, 1], activation: elu}
  - {type: up_sampling2d, size: [2, 3], interpolation: bilinear}
loss: mse
optimizer: {type: sgd, learning_rate: 0.2, momentum: 0.5}
data: {train: data.safetensors, shuffle: false}
train: {steps: 4, batch_size: 6, init: init.safetensors}
