"""Train the example's digit classifier, and write its models and samples.

    pip install tensorflow-cpu scikit-learn
    python examples/train.py && tflite-gate golden update --config examples/.tflite-gate.yaml

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, UCI Machine Learning Repository).
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent
PIXEL_MAX = 16
GOLDEN_SAMPLES = 60
FEW_IMAGES = 400


def train(images: np.ndarray, labels: np.ndarray) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1), name="image"),
            keras.layers.Conv2D(8, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(images, labels, epochs=30, verbose=0)
    return model


def converter_for(model: keras.Model) -> tf.lite.TFLiteConverter:
    # A fixed batch keeps shape arithmetic, which microcontrollers do not need, out of the graph.
    image = keras.Input((8, 8, 1), batch_size=1, name="image")
    return tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, {"digit": model(image)}))


def quantize(model: keras.Model, calibration: np.ndarray | None) -> bytes:
    converter = converter_for(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if calibration is not None:
        converter.representative_dataset = lambda: ([image[np.newaxis]] for image in calibration)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def main() -> None:
    keras.utils.set_random_seed(0)
    tf.config.experimental.enable_op_determinism()
    digits = load_digits()
    images = (digits.images / PIXEL_MAX).astype(np.float32)[..., np.newaxis]
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target, test_size=0.2, stratify=digits.target, random_state=0
    )
    model = train(train_images, train_labels)

    retrained = train(train_images[:FEW_IMAGES], train_labels[:FEW_IMAGES])

    files = {
        "models/digits_float.tflite": converter_for(model).convert(),
        "models/digits_int8.tflite": quantize(model, train_images),
        # Two common slips: no calibration data, and calibration data that is normalized twice.
        "broken/digits_uncalibrated.tflite": quantize(model, None),
        "broken/digits_miscalibrated.tflite": quantize(model, train_images / PIXEL_MAX),
        # A sound model that is simply worse, as after a training run on too little data.
        "broken/digits_retrained.tflite": quantize(retrained, train_images),
    }
    for name, content in files.items():
        (HERE / name).parent.mkdir(exist_ok=True)
        (HERE / name).write_bytes(content)
    (HERE / "samples").mkdir(exist_ok=True)
    np.save(HERE / "samples/digits.npy", test_images[:GOLDEN_SAMPLES])
    np.savez_compressed(HERE / "test_set.npz", image=test_images, labels=test_labels.astype(np.uint8))
    print(f"Test accuracy: {model.evaluate(test_images, test_labels, verbose=0)[1]:.1%} of {len(test_labels)}")


if __name__ == "__main__":
    main()
