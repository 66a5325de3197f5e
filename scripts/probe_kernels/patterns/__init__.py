"""Networks of a few operators in each mode of quantization, whose values are compared with the reference.

The sweeps build layers in every mode of the converter and of ai-edge-quantizer, alone, in pairs and in random triples.
A result is wrong if it is off by a tenth of the largest output, and by more than 3 steps. A failure counts only if it
also happens on 64-bit ARM, and a condition goes into the table if every network that meets it fails. LiteRT 1.0.1 has
no wheel for ARM, so TensorFlow 2.17 stands in for it there.
"""
