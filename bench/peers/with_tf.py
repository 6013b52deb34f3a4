"""TensorFlow, with the step as one tf.function and Keras 2's single-kernel optimizers."""

from typing import Any

import tensorflow as tf
import tf_keras as keras
from numpy.typing import NDArray

from .job import Job, Layer, Step, run_model

LAYERS = {
    "add": keras.layers.Add,
    "batch_norm": keras.layers.BatchNormalization,
    "conv2d": keras.layers.Conv2D,
    "dense": keras.layers.Dense,
    "flatten": keras.layers.Flatten,
    "global_avg_pool2d": keras.layers.GlobalAveragePooling2D,
    "max_pool2d": keras.layers.MaxPool2D,
    "relu": keras.layers.ReLU,
}
OPTIMIZERS = {"adam": keras.optimizers.legacy.Adam, "sgd": keras.optimizers.legacy.SGD}


def apply(_: int, layer: Layer, inputs: list[tf.Tensor]) -> tf.Tensor:
    options = {key: value for key, value in layer.items() if key not in ("type", "inputs")}
    return LAYERS[layer["type"]](**options)(inputs if len(inputs) > 1 else inputs[0])


def build(job: Job, images: NDArray[Any], labels: NDArray[Any]) -> Step:
    source = keras.Input(images.shape[1:])
    model = keras.Model(source, run_model(job, source, apply))
    options = dict(job["optimizer"])
    optimizer = OPTIMIZERS[options.pop("type")](**options)

    def update(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x, training=True)))
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(value, variables), variables, strict=True))
        return value

    compiled, x, y = tf.function(update), tf.constant(images), tf.constant(labels)
    return lambda: float(compiled(x, y))
