from hashlib import sha256

import numpy as np
import pytest

from support.data import echo, wav, write

WAVE = np.array([0, 0.5, -0.5, -1])
PCM = np.int16(WAVE * 32768)


@pytest.mark.parametrize(
    "content",
    [
        wav(PCM),
        wav(np.uint8(WAVE * 128 + 128), bits=8),
        wav(np.int32(WAVE * 2**31).view(np.uint8).reshape(4, 4)[:, 1:].tobytes(), bits=24, extensible=True),
        wav(np.int32(WAVE * 2**31), bits=32),
        wav(np.float32(WAVE), bits=32, encoding=3),
        wav(WAVE, bits=64, encoding=3, extensible=True),
    ],
)
def test_every_encoding_gives_the_waveform(values, content):
    write("data/a.wav", content)
    assert values(model=echo(x=[1, 4])) == [WAVE.tolist()]
    assert values(model=echo(x=[1, 4], type="int16")) == [PCM.tolist()]


@pytest.mark.parametrize("placeholder", [0, 0x7FFF_0000, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF])
def test_a_streamed_file_is_read_to_its_end(read, placeholder):
    echo(x=[1, 4])
    write("data/a.wav", wav(PCM))
    write("data/b.wav", wav(PCM).replace(b"data\x08\0\0\0", b"data" + placeholder.to_bytes(4, "little")))
    whole, streamed = read()
    assert (streamed.inputs[0].tolist(), streamed.pin) == ([WAVE.tolist()], whole.pin)


@pytest.mark.parametrize(("encoding", "bits"), [(1, 8), (1, 16), (1, 24), (1, 32), (3, 32), (3, 64)])
def test_the_pin_is_that_of_the_stored_bytes(read, encoding, bits):
    """Stored goldens hold it."""
    noise = np.random.RandomState(0)
    content = noise.bytes(bits) if encoding == 1 else noise.uniform(-1, 1, 8).astype(f"<f{bits // 8}").tobytes()
    write("data/a.wav", wav(content, bits=bits, encoding=encoding, channels=2))
    recipe = f"{encoding} {bits} 2 shape=(1, 4, 2) full_scale=1.0"
    assert read(model=echo(x=[1, 4, 2]))[0].pin == sha256(recipe.encode() + content).hexdigest()[:16]


def test_a_companded_file(values):
    write("data/a.wav", wav(bytes([0xFF, 0x80, 0x00, 0xFF]), encoding=7, bits=8))
    assert values(model=echo(x=[1, 4], type="int16")) == [[0, 32124, -32124, 0]]


def test_a_quantized_input_that_is_not_for_a_waveform(values, refusal):
    write("data/a.wav", wav(PCM))
    assert values(model=echo(x=[4], type="int8", scale=1 / 128)) == [WAVE.tolist()]
    assert "is quantized for values up to 65536" in refusal(model=echo(x=[4], type="int16", scale=2))
    assert values("audio: {full_scale: 32768}") == [PCM.tolist()]
    assert values("input_values: quantized") == [(WAVE * 65536).tolist()]


def test_another_length_is_fitted_only_as_asked(values, refusal):
    write("data/a.wav", wav(PCM))
    assert "it holds 4 samples, but 'x' takes [1, 3]" in refusal("audio: {fit: pad}", model=echo(x=[1, 3]))
    assert values("audio: {fit: crop}") == [[0, 0.5, -0.5]]
    assert values("audio: {fit: windows}") == [[0, 0.5, -0.5], [-1, 0, 0]]
    assert values("audio: {fit: windows, hop: 1}") == [[0, 0.5, -0.5], [0.5, -0.5, -1]]
    assert "set `audio: {fit: pad}`" in refusal(model=echo(x=[1, 5, 1]))
    assert values("audio: {fit: pad}") == [[*WAVE, 0]]
    for shape in ([1, -1], [-1]):
        assert values(model=echo(x=shape)) == [WAVE.tolist()]
    assert "name a function in `preprocess`" in refusal(model=echo(x=[1, 49, 10, 1]))


def test_channels(values, refusal):
    write("data/a.wav", wav(np.concatenate([PCM, PCM[:2]]), channels=2))
    assert values(model=echo(x=[1, 3, 2])) == [[0, 0.5, -0.5, -1, 0, 0.5]]
    assert values(model=echo(x=[1, 2, 3])) == [[0, -0.5, 0, 0.5, -1, 0.5]]
    assert "it has 2 channels" in refusal(model=echo(x=[1, 3]))
    assert values("audio: {mix: true}") == [[0.25, -0.75, 0.25]]


LONG_COMMENT = b"LIST" + (2012).to_bytes(4, "little") + b"INFOICMT" + (2000).to_bytes(4, "little") + b"x" * 2000


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (wav(PCM, rate=44100), "sampled at 44,100 Hz, but the model takes 16,000 Hz"),
        (wav(PCM)[:-2], "cut short"),
        (wav(PCM).replace(b"data", LONG_COMMENT + b"data")[:-2], "cut short"),
        (wav(PCM)[:30], "cannot read it as a WAV file"),
        (wav(b""), "holds no sound"),
        (b"ID3 an MP3 file", "cannot read it as a WAV file: Format not recognised"),
    ],
)
def test_unusable_sound(refusal, content, words):
    write("data/a.wav", content)
    assert words in refusal("audio: {sample_rate: 16000}", model=echo(x=[1, 4]))


def test_the_rate_comes_from_the_metadata(refusal, read, corpus):
    model = corpus / "public/tflite-support/yamnet_audio_classifier_with_metadata.tflite"
    write("data/a.wav", wav(np.zeros(15600, np.int16), rate=8000))
    assert "the model takes 16,000 Hz" in refusal(model=model)
    (case,) = read("audio: {fit: crop}", model=model, inputs=corpus / "inputs/tflite-micro/yes_1000ms.wav")
    assert case.inputs[0].shape == (15600,)
