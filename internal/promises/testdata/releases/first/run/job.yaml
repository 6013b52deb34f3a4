plugins:
  - {path: plugins/stock.wasm, sha256: "2786d42a463b2364b81d2f7175e840fa45149c9c8482cad5e29a2393e9953a9c"}
  - {path: plugins/group-norm-c.wasm, sha256: "605e109c223994866b04829b78c0937070308c1ef82eab8a039b9fd7223e266f"}
  - {path: plugins/residual-block.wasm, sha256: "174020e34600815d8ba3e997e79176bc0beca67db33befaccdae5f5fcbb2e68a"}
  - {path: plugins/recurrence-zig.wasm, sha256: d389420f29e0146f3059171c0d72d47d5df40f2040d21be8a7d3194d998a6053}
  - {path: plugins/focal-loss.wasm, sha256: ec01399f048d195fe920725865a1f2f3004ddbaac328291ba239ae0340fe4861}
  - {path: plugins/schedule-free-adamw.wasm, sha256: "3324033d0254d50498883bb422c37d52d9a1b48c7893c81a36fa9803b434351a"}
model:
  - {type: conv2d, name: stem, inputs: [input], dilation_rate: [1], filters: 4, groups: 1, kernel_size: [3], padding: same, strides: [2], use_bias: true, trainable: true, partitions: 1, kernel_regularizer: {l1: 0, l2: 0.01}}
  - {type: group_norm, name: group_norm, inputs: [stem], axis: -1, center: true, epsilon: 0.001, groups: 2, scale: true, trainable: true, partitions: 1}
  - {type: residual_block, name: block, inputs: [group_norm], filters: 4, momentum: 0.9, strides: 2, synchronized: false, trainable: true, partitions: 1}
  - {type: reshape, name: reshape, inputs: [block], target_shape: [-1, 4], trainable: true, partitions: 1}
  - {type: linear_recurrence, name: linear_recurrence, inputs: [reshape], trainable: true, partitions: 1}
  - {type: dropout, name: dropout, inputs: [linear_recurrence], rate: 0.1, trainable: true, partitions: 1}
  - {type: flatten, name: flatten, inputs: [dropout], trainable: true, partitions: 1}
  - {type: dense, name: logits, inputs: [flatten], units: 10, use_bias: true, trainable: true, partitions: 1}
loss: {type: focal, alpha: 0.25, gamma: 2, reduction: mean}
optimizer: {type: schedule_free_adamw, learning_rate: {type: cosine_decay, alpha: 0, decay_steps: 100, initial_learning_rate: 0.005, warmup_steps: 0}, beta_1: 0.9, beta_2: 0.999, epsilon: 1.0e-08, warmup_steps: 0, weight_decay: 0, global_clipnorm: 5}
data: {train: shapes, shuffle: true, drop_remainder: false, scale: 1}
train: {batch_size: 15, steps: 4, accumulate: 1, keep_checkpoints: 3, seed: 7, precision: float32}
strategy: {type: mirrored, replicas: 2, device: cpu}
