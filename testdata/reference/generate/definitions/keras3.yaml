.shared:
  - &common
    engine: keras3
    optimizer: {type: sgd, learning_rate: 0.2, momentum: 0.5}
    train: {steps: 4, batch_size: 6}
  - &uneven
    <<: *common
    train: {steps: 4, batch_size: 7}
    strategy: {type: mirrored, replicas: 3}

io-two-inputs-two-losses:
  <<: *uneven
  about: Two inputs, two weighted losses and a weight for each row, on uneven shards.
  x: [15, 5]
  arrays: {extra: [3], price: [2], importance: []}
  loss:
    - {type: softmax_cross_entropy, host: {output: logits, target: y, sample_weight: importance}}
    - {type: mse, host: {output: estimate, target: price, weight: 0.3}}
  model:
    - {type: dense, name: left, units: 4, inputs: ["input:x"]}
    - {type: dense, name: right, units: 3, inputs: ["input:extra"]}
    - {type: concat, inputs: [left, right]}
    - {type: tanh, name: trunk}
    - {type: dense, name: estimate, units: 2}
    - {type: dense, name: logits, units: 3, inputs: [trunk]}

io-gated-three-losses:
  <<: *uneven
  about: One input gates another, under huber and mae, with weights for rows and for positions.
  x: [15, 4, 3]
  arrays: {gate: [5], level: [4, 2], trust: [4], total: [1], importance: []}
  optimizer: {type: adam, learning_rate: 0.05}
  loss:
    - {type: huber, host: {weight: 2, sample_weight: importance}}
    - {type: mae, host: {output: levels, target: level, sample_weight: trust}}
    - {type: mse, host: {output: pooled, target: total, weight: 0.5}}
  model:
    - {type: dense, name: wide, units: 5}
    - {type: multiply, name: gated, inputs: [wide, "input:gate"]}
    - {type: dense, name: levels, units: 2}
    - {type: flatten, name: flat, inputs: [gated]}
    - {type: dense, name: pooled, units: 1}
    - {type: dense, name: out, units: 3, inputs: [flat]}

io-dense-autoencoder:
  <<: *common
  about: The input as the target.
  x: [14, 6]
  loss: [{type: mse, host: {target: x}}]
  model:
    - {type: dense, name: code, units: 2}
    - {type: tanh}
    - {type: dense, name: out, units: 6}
