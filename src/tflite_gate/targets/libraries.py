"""The libraries through which apps get a runtime, and the release inside each.

A plug-in's rows are from the build files and changelog in its own repository or npm package. The forks of `tflite` are
assumed to keep its dependencies. Android and iOS builds are assumed to match the Linux wheel of the same number.
"""

from __future__ import annotations

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal


class Library(Record):
    """A package of Maven, CocoaPods or PyPI.

    If it has a `line`, its version is a release's own, and `last` is the last one published. Otherwise `holds` gives
    the release inside it, from each version on; `""` is a release that is not known. `unknown` says why none can be.
    """

    role: Literal["interpreter", "support", "task-library", "mediapipe", "ml-kit", "flex", "gpu"]
    line: Literal["tflite", "litert"] | None = None
    last: str = ""
    holds: dict[str, str] = {}
    unknown: str = ""


# These two build TensorFlow from a commit between releases. A row is the release whose operator versions are nearest
# to the wheel's, by scripts/probe_libraries.py, or for a version with no wheel the one nearest to the commit's date.
_TASK_LIBRARY = Library(
    "task-library",
    holds={
        "0.1.0": "tflite@2.4", "0.2.0": "tflite@2.5", "0.3.0": "tflite@2.7", "0.4.0": "tflite@2.9",
        "0.4.3": "tflite@2.11", "0.4.4": "tflite@2.14", "0.5.0": "",
    },
)  # fmt: skip
_MEDIAPIPE = Library(
    "mediapipe",
    holds={
        "0.10.0": "tflite@2.13", "0.10.2": "tflite@2.14", "0.10.11": "tflite@2.16", "0.10.13": "tflite@2.17",
        "0.10.18": "tflite@2.18", "0.10.30": "litert@1.4.0", "0.11": "", "0.20230731": "tflite@2.14",
        "1.0.0": "litert@2.2.0", "1.2.3": "litert@2.4.1", "1.6.0": "",
    },
)  # fmt: skip
# The release that each version's POM depends on; for 0.3.0 and 0.4.4, as Gradle printed it in public reports.
# 0.5.0 is relocated to LiteRT's.
_SUPPORT = Library(
    "support",
    holds={
        "0.1.0": "tflite@2.4", "0.3.0": "tflite@2.7", "0.4.0": "", "0.4.1": "tflite@2.9", "0.4.2": "",
        "0.4.4": "tflite@2.13", "0.5.0": "litert@1.0.1",
    },
)  # fmt: skip
_MOBILE_TFLITE = Library("interpreter", "tflite", "2.17.0")
_LITERT = Library("interpreter", "litert")
_TENSORFLOW = Library("interpreter", "tflite")
_FLEX, _GPU = Library("flex"), Library("gpu")
_FROM_PLAY_SERVICES = "takes its runtime from Google Play services, which each phone updates by itself"
_ML_KIT = Library("ml-kit", unknown="holds a runtime whose release Google does not publish")
_NIGHTLY = Library("interpreter", unknown="is a nightly build, which has no release")

# A name that ends in `*` stands for all that start so. The first match counts.
MAVEN = {
    "org.tensorflow:tensorflow-lite": _MOBILE_TFLITE,
    "org.tensorflow:tensorflow-lite-support": _SUPPORT,
    "org.tensorflow:tensorflow-lite-select-tf-ops": _FLEX,
    "org.tensorflow:tensorflow-lite-gpu": _GPU,
    "org.tensorflow:tensorflow-lite-gpu-delegate-plugin": _GPU,
    **{
        f"org.tensorflow:tensorflow-lite-task-{kind}-play-services": Library(
            "task-library", unknown=_FROM_PLAY_SERVICES
        )
        for kind in ("vision", "text", "audio")
    },
    "org.tensorflow:tensorflow-lite-task-*": _TASK_LIBRARY,
    "com.google.ai.edge.litert:litert": _LITERT,
    "com.google.ai.edge.litert:litert-support": Library("support", "litert", "1.4.2"),
    "com.google.ai.edge.litert:litert-gpu": _GPU,
    "com.google.mediapipe:tasks-genai": None,  # it runs language models in a format of their own
    "com.google.mediapipe:tasks-*": _MEDIAPIPE,
    "com.google.android.gms:play-services-tflite-gpu": _GPU,
    "com.google.android.gms:play-services-tflite-java": Library("interpreter", unknown=_FROM_PLAY_SERVICES),
    "com.google.android.gms:play-services-litert": Library("interpreter", unknown=_FROM_PLAY_SERVICES),
    "com.google.android.gms:play-services-tflite-support": Library("support", unknown=_FROM_PLAY_SERVICES),
    "com.google.android.gms:play-services-mlkit-image-labeling-custom": _ML_KIT,
    "com.google.mlkit:image-labeling-custom": _ML_KIT,
    "com.google.mlkit:object-detection-custom": _ML_KIT,
    "com.google.firebase:firebase-ml-model-interpreter": _ML_KIT,
}
MAVEN_GROUPS = tuple(dict.fromkeys(name.partition(":")[0] for name in MAVEN))
PODS = {
    **dict.fromkeys(("TensorFlowLiteSwift", "TensorFlowLiteObjC", "TensorFlowLiteC"), _MOBILE_TFLITE),
    "TensorFlowLite": Library("interpreter", "tflite", "1.13.1"),
    "TensorFlowLiteSelectTfOps": _FLEX,
    "TensorFlowLiteTask*": _TASK_LIBRARY,
    **dict.fromkeys(("LiteRTSwift", "LiteRTObjC", "LiteRTC"), _NIGHTLY),
    **dict.fromkeys((f"MediaPipeTasks{kind}" for kind in ("Vision", "Text", "Audio")), _MEDIAPIPE),
    **dict.fromkeys(("GoogleMLKit/ImageLabelingCustom", "GoogleMLKit/ObjectDetectionCustom"), _ML_KIT),
}
RUNTIME_WHEELS = {
    "ai-edge-litert": _LITERT,
    "tflite-runtime": Library("interpreter", "tflite", "2.14.0"),
    **dict.fromkeys(("ai-edge-litert-nightly", "tflite-runtime-nightly"), _NIGHTLY),
    "tflite-support": _TASK_LIBRARY,
    "mediapipe": _MEDIAPIPE,
}
TENSORFLOW_WHEELS = {
    **dict.fromkeys((f"tensorflow{it}" for it in ("", "-cpu", "-gpu", "-macos", "-aarch64", "-intel")), _TENSORFLOW),
    "tf-nightly": _NIGHTLY,
}

# For each platform, the libraries that a plug-in brings from each version on; "" is not known. The GPU delegates
# are left out, since an app does not choose to link them.
Plugin = dict[str, dict[str, str]]
_AAR, _LITERT_AAR, _POD = "org.tensorflow:tensorflow-lite", "com.google.ai.edge.litert:litert", "TensorFlowLiteC"
_SHAQIAN: Plugin = {"android": {"0": f"{_AAR} +"}, "ios": {"0": "TensorFlowLite", "1.1.0": _POD}}
_FORK_OF_SHAQIAN: Plugin = {"android": {"0": f"{_AAR} +"}, "ios": {"0": _POD}}
_FLUTTER_ML_KIT: Plugin = {
    "android": {"0": "com.google.mlkit:image-labeling-custom"},
    "ios": {"0": "GoogleMLKit/ImageLabelingCustom"},
}
FLUTTER_PLUGINS: dict[str, Plugin] = {
    # Up to 0.9.5, each app downloaded the binaries itself.
    "tflite_flutter": {
        "android": {
            "0.10.0": f"{_AAR} 2.12.0", "0.10.4": f"{_AAR} 2.11.0", "0.12.0": f"{_AAR} 2.12.0",
            "0.12.1": f"{_LITERT_AAR} 1.4.0", "0.13.0": "",
        },
        "ios": {"0.10.0": "TensorFlowLiteSwift 2.12.0", "0.13.0": ""},
    },
    "flutter_litert": {
        "android": {"0.0.1": f"{_LITERT_AAR} 1.4.1", "4.2.0": ""},  # its Interpreter, not its CompiledModel
        "ios": {"0.0.1": f"{_POD} 2.17.0", "0.1.8": f"{_POD} 2.20.0", "4.1.0": f"{_POD} 2.21.0", "4.2.0": ""},
    },
    "tflite": _SHAQIAN,
    **dict.fromkeys(("tflite_v2", "flutter_tflite", "tensorflow_lite_flutter"), _FORK_OF_SHAQIAN),
    "tflite_audio": {"android": {"0.2.0": f"{_AAR} +"}, "ios": {"0.3.0": "TensorFlowLiteSwift ~> 2.6.0"}},
    "flutter_vision": {
        "android": {
            "1.1.0": f"{_AAR} 2.10.0, {_AAR}-select-tf-ops", "2.0.0": f"{_LITERT_AAR} 1.4.0", "2.1.0": "",
        },
    },
    "ultralytics_yolo": {
        "android": {
            "0.0.2": f"{_AAR} 2.14.0", "0.1.5": f"{_LITERT_AAR} 1.2.0", "0.1.37": f"{_LITERT_AAR} 1.4.0",
            "0.4.0": f"{_LITERT_AAR} 2.1.5", "0.6.14": "",
        },
    },
    **dict.fromkeys(("google_mlkit_image_labeling", "google_mlkit_object_detection"), _FLUTTER_ML_KIT),
}  # fmt: skip
REACT_NATIVE_PLUGINS: dict[str, Plugin] = {
    "react-native-fast-tflite": {
        "android": {
            "0.3.1": f"{_AAR} 2.13.0", "1.0.0": f"{_AAR} 2.12.0", "1.4.0": f"{_AAR} 2.16.1",
            "1.5.1": f"{_LITERT_AAR} 1.0.1", "2.0.0": f"{_LITERT_AAR} 1.4.0", "3.1.0": "",
        },
        "ios": {"0.3.1": f"{_POD} 2.15.0", "1.0.0": f"{_POD} 2.16.0", "1.4.0": f"{_POD} 2.17.0", "3.1.0": ""},
    },
    "tflite-react-native": _SHAQIAN,
    "react-native-tensorflow-lite": {"android": {"0": f"{_AAR} +"}},
    "react-native-mediapipe": {
        "android": {"0.6.0": "com.google.mediapipe:tasks-vision 0.10.2", "0.7.0": ""},
        "ios": {"0.6.0": "MediaPipeTasksVision 0.10.12", "0.7.0": ""},
    },
}  # fmt: skip
PLUGINS = FLUTTER_PLUGINS | REACT_NATIVE_PLUGINS

# What a plug-in, or the libraries of a role, add to the runtime's own operators.
_TEXT_OPERATORS = ("TFSentencepieceTokenizeOp", "RaggedTensorToTensor")
CUSTOM_OPERATORS = {
    "flutter_litert": ("Convolution2DTransposeBias",),
    "task-library": _TEXT_OPERATORS,
    "mediapipe": (
        *_TEXT_OPERATORS, "Convolution2DTransposeBias", "FusedBatchNormV3", "KmeansEmbeddingLookup",
        "Landmarks2TransformMatrix", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "NGramHash", "TransformLandmarks",
        "TransformTensorBilinear",
    ),
}  # fmt: skip


def find_library(name: str) -> Library | None:
    for table in (MAVEN, PODS, RUNTIME_WHEELS, TENSORFLOW_WHEELS):
        if name in table:
            return table[name]
    families = (it for it in (*MAVEN.items(), *PODS.items()) if it[0][-1] == "*")
    return next((library for pattern, library in families if name.startswith(pattern[:-1])), None)
