// The loss of "Focal Loss for Dense Object Detection" (Lin et al., 2017), for any number of classes.

import { Input, Tensor, fail, loss, option, scalar } from "../../../abi/sdk/assemblyscript";
export { trainhost_call, trainhost_describe } from "../../../abi/sdk/assemblyscript";

const alpha = option<f64>("alpha", "A factor on the whole loss.").byDefault(0.25).above(0);
const gamma = option<f64>("gamma", "How strongly easy examples are discounted. 0 gives cross entropy.").byDefault(2).min(0);

/** Maps logits [batch, ..., classes] and class numbers [batch, ...] to losses [batch, ...]. */
function focal(logits: Tensor, labels: Tensor): Tensor {
  const positions = logits.shape.slice(0, -1);
  if (withoutOnes(labels.shape) != withoutOnes(positions)) {
    fail(`the logits have shape [${logits.shape}], so the labels must have shape [${positions}], not [${labels.shape}]`);
  }
  const crossEntropy = logits.softmaxCrossEntropy(labels.reshape(positions));
  // For gamma below 1, the power's slope at 0 is infinite.
  const miss = (scalar(1) - (-crossEntropy).exp()).maximum(scalar(1e-12));
  return (miss ** scalar(gamma.value) * crossEntropy).scale(alpha.value);
}

function withoutOnes(shape: i32[]): string {
  return shape.filter((dim: i32): bool => dim != 1).join();
}

loss("focal", "-alpha (1 - p)^gamma log(p), where p is the softmax of the logits at the label.", focal)
  .options([alpha, gamma])
  .inputs([new Input("logits").shape([4]), new Input("labels", "int").shape([]).range(0, 3)]);
