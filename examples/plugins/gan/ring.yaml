# A generator learns a ring. Run it, and draw a sample for each row of the data:
#
#   trainhost plugin build examples/plugins/gan -o gan.wasm
#   trainhost run examples/plugins/gan/ring.yaml --plugin gan.wasm --out runs/ring
#   trainhost predict runs/ring --data examples/plugins/gan/ring.csv -o samples.csv
#
# ring.csv has 256 points, evenly spaced on a circle of radius 1 around the origin. At the end over 90% of the samples lie
# within 0.2 of that circle, and each eighth of it has over 5% of them.
model:
  - {type: noise, size: 4}
  - {type: dense, units: 32}
  - relu
  - {type: dense, units: 32}
  - relu
  - {type: dense, name: sample, units: 2}
  - {type: dense, units: 32}
  - relu
  - {type: dense, units: 32}
  - relu
  - {type: dense, name: score, units: 1, use_bias: false}
method: {type: wgan_gp, sample: sample, score: score, critic_steps: 3, penalty: 0.1, host: {output: sample}}
optimizer:
  type: adam
  beta_1: 0.5
  beta_2: 0.9
  learning_rate: {type: cosine_decay, initial_learning_rate: 0.005, decay_steps: 1500}
data: {train: ring.csv, standardize: false}
train: {batch_size: 64, steps: 1500, checkpoint_every: 500}
