# Each position has a random sign, and one in ten is marked. The task is to give the latest marked sign, so the model must
# choose by their content which positions to remember. It gets over 99% of the test positions right, and under 70% with
# selective: false. hold.py wrote the data.
#
#   trainhost plugin build examples/plugins/selective-scan -o selective-scan.wasm
#   trainhost run examples/plugins/selective-scan/hold.yaml --plugin selective-scan.wasm
model:
  - {type: dense, units: 8}
  - {type: selective_scan, name: memory, state_size: 4}
  - {type: dense, units: 2}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.03}
data: {train: hold-train.npz, test: hold-test.npz}
train: {batch_size: 16, epochs: 6}
