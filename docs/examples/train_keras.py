"""The same training through `compile` and `fit`, on the backend that KERAS_BACKEND names."""

import digits
import keras

import lossmith.keras
from lossmith import penalties


class Penalty(keras.regularizers.Regularizer):
    def __call__(self, kernel):
        return digits.L2 * penalties.l2(kernel)


def train():
    data, class_weight = digits.load()
    model = keras.Sequential(
        [
            keras.Input((digits.SLOTS, 64)),
            keras.layers.Masking(),  # padding is all zeros
            keras.layers.Dense(digits.HIDDEN, "tanh", kernel_regularizer=Penalty()),
            keras.layers.Dense(digits.CLASSES, kernel_regularizer=Penalty()),
        ]
    )
    model.set_weights(digits.initial_weights())
    loss = lossmith.keras.losses.SparseCategoricalCrossentropy(
        from_logits=True, reduction="mean_with_sample_weight"
    )
    model.compile(optimizer=keras.optimizers.SGD(digits.LEARNING_RATE), loss=loss)

    # fit(class_weight=) misreads labels with a time axis, so give each label its class's weight.
    weight, rows = class_weight[data.labels], len(data.labels)
    model.fit(data.images, data.labels, sample_weight=weight, batch_size=rows, epochs=digits.STEPS, verbose=0)

    logits = model(data.images)
    return digits.report(
        f"Keras on {keras.backend.backend()}",
        data_loss=keras.ops.stop_gradient(loss(data.labels, logits, weight)),
        penalty=keras.ops.stop_gradient(sum(model.losses)),
        **digits.SCORES(logits, data.labels, mask=data.mask),
    )


if __name__ == "__main__":
    train()
