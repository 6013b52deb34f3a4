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
