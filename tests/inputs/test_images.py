import numpy as np
import pytest
from PIL import Image

from support.data import echo, write

AS_IS = "image: {range: [0, 255]}"
PIXELS = np.arange(0, 240, 10, dtype=np.uint8).reshape(2, 4, 3)


def first(cases):
    return cases[0].inputs[0]


@pytest.mark.parametrize("suffix", ["png", "bmp", "PNG"])
def test_layout_and_channel_order(read, suffix):
    write(f"data/a.{suffix}", Image.fromarray(PIXELS))
    assert np.array_equal(first(read(AS_IS, model=echo(x=[1, 2, 4, 3]))), [PIXELS])
    assert np.array_equal(first(read("image: {range: [0, 255], channels: bgr}")), [PIXELS[..., ::-1]])
    planar = read("image: {range: [0, 255], layout: nchw}", model=echo(x=[1, 3, 2, 4]))
    assert np.array_equal(first(planar), [PIXELS.transpose(2, 0, 1)])
    assert np.array_equal(first(read("image: {range: [0, 255], size: 4x2}", model=echo(x=[1, 24]))), [PIXELS.ravel()])
    assert first(read(AS_IS, model=echo(x=[-1, -1, -1, 3]))).shape == (1, 2, 4, 3)


def test_the_layout_shows_in_the_shape(read):
    write("data/a.png", Image.new("RGB", (8, 6), (10, 20, 30)))
    assert first(read(AS_IS, model=echo(x=[1, 3, 6, 8])))[0, :, 0, 0].tolist() == [10, 20, 30]
    assert first(read(AS_IS, model=echo(x=[1, 6, 8])))[0, 0, 0] == round(0.299 * 10 + 0.587 * 20 + 0.114 * 30)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("range: [0, 1]", [0, 0.2, 1]),
        ("range: [-1, 1]", [-1, -0.6, 1]),
        ("mean: 51, std: [51, 1, 102]", [-1, 0, 2]),
        ("range: [0, 1], mean: [0.5, 0.1, 0], std: 0.25", [-2, 0.4, 4]),
    ],
)
def test_normalization(values, setting, expected):
    echo(x=[1, 2, 2, 3])
    write("data/a.png", Image.new("RGB", (2, 2), (0, 51, 255)))
    assert values(f"image: {{{setting}}}")[0][:3] == pytest.approx(expected, abs=1e-6)


def test_a_float_input_is_not_guessed_but_8_bits_take_the_pixels(values, refusal):
    write("data/a.png", Image.new("RGB", (2, 2), (0, 128, 255)))
    assert "does not say how pixels are normalized" in refusal(model=echo(x=[1, 2, 2, 3]))
    assert values(model=echo(x=[1, 2, 2, 3], type="uint8"))[0][:3] == [0, 128, 255]
    assert values(model=echo(x=[1, 2, 2, 3], type="uint8", scale=1 / 128, zero_point=128))[0][:3] == [-1, 0, 127 / 128]
    assert values(model=echo(x=[1, 2, 2, 3], type="int8", scale=2, zero_point=-128))[0][:3] == [0, 256, 510]


def test_resizing_is_asked_for(read, refusal):
    echo(x=[1, 2, 2, 1])
    write("data/a.png", Image.fromarray(np.repeat(np.uint8([[0, 0, 40, 40, 80, 80, 200, 200]]), 4, axis=0)))
    assert "it is 8x4, but 'x' takes [1, 2, 2, 1], which is 2x2: set `image: {resize" in refusal(AS_IS)
    for way, expected in (("stretch", [20, 140, 20, 140]), ("crop", [40, 80, 40, 80]), ("pad", [20, 140, 0, 0])):
        assert (
            first(read(f"image: {{range: [0, 255], resize: {way}, interpolation: area}}")).ravel().tolist() == expected
        )


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_exif_rotation(read, project, suffix):
    echo(x=[1, 16, 8, 1])
    sideways, exif = Image.new("L", (16, 8)), Image.Exif()
    sideways.paste(255, (0, 0, 8, 8))
    exif[0x0112] = 6  # to be turned a quarter clockwise, which brings the left half to the top
    sideways.save(project / f"a.{suffix}", exif=exif)
    assert first(read(AS_IS, inputs=f"a.{suffix}"))[0, [0, 15], 0, 0].tolist() == [255, 0]


@pytest.mark.parametrize(
    ("picture", "background", "expected"),
    [
        (Image.new("L", (2, 2), 9), "white", [9, 9, 9]),
        (Image.new("1", (2, 2), 1), "white", [255, 255, 255]),
        (Image.new("I;16", (2, 2), 257 * 100), "white", [100, 100, 100]),
        (Image.new("RGB", (2, 2), (255, 0, 0)).convert("P"), "white", [255, 0, 0]),
        (Image.new("RGBA", (2, 2), (1, 2, 3, 0)), "white", [255, 255, 255]),
        (Image.new("RGBA", (2, 2), (250, 0, 0, 51)), "black", [50, 0, 0]),
        (Image.new("LA", (2, 2), (7, 0)), "ignore", [7, 7, 7]),
    ],
)
def test_grey_palette_and_alpha(values, picture, background, expected):
    echo(x=[1, 2, 2, 3])
    write("data/a.png", picture)
    assert values(f"image: {{range: [0, 255], background: {background}}}")[0][:3] == expected


def test_a_damaged_image_is_named(refusal):
    echo(x=[1, 2, 4, 3])
    path = write("data/a.png", Image.fromarray(PIXELS))
    path.write_bytes(path.read_bytes()[:50])
    assert "data/a.png: cannot read it" in refusal(AS_IS)
    write("data/a.png", "<html>")
    assert "it is not a PNG, JPEG, BMP or WebP" in refusal(AS_IS)


def test_the_pin_is_the_file_and_the_settings(read, project):
    echo(x=[1, 1, 2, 1])
    write("data/a.yuv", bytes([1, 2]))
    settings = ("range: [0, 1]", "range: [-1, 1]", "range: [0, 1], resize: crop")
    pins = [read(f"image: {{{setting}}}", "yuv: {format: grey, size: 2x1}")[0].pin for setting in settings]
    assert len(set(pins)) == 3
    assert pins[0] == "8f976f614083b615"  # users' goldens hold these, so a change is a change of format


def test_metadata_gives_size_and_normalization_and_the_config_wins(read, corpus):
    model = corpus / "public/tflite-support/mobilenet_v1_0.25_224_1_metadata_1.tflite"
    write("data/a.png", Image.new("RGB", (30, 20), (0, 51, 255)))
    assert first(read(model=model))[0, 223, 223] == pytest.approx([-1, -0.6, 1])
    assert first(read("image: {range: [0, 1]}", model=model))[0, 0, 0] == pytest.approx([0, 0.2, 1])


Y, U, V = np.uint8([[50, 90, 130, 170], [60, 100, 140, 180]]), np.uint8([100, 150]), np.uint8([160, 110])
FRAMES = {
    "i420": [*Y.ravel(), *U, *V],
    "yv12": [*Y.ravel(), *V, *U],
    "nv12": [*Y.ravel(), U[0], V[0], U[1], V[1]],
    "nv21": [*Y.ravel(), V[0], U[0], V[1], U[1]],
    "yuyv": [byte for row in Y for n in (0, 1) for byte in (row[2 * n], U[n], row[2 * n + 1], V[n])],
    "uyvy": [byte for row in Y for n in (0, 1) for byte in (U[n], row[2 * n], V[n], row[2 * n + 1])],
}


@pytest.mark.parametrize("layout", FRAMES)
def test_yuv_frames_match_the_jpeg_conversion(read, layout):
    echo(x=[1, 2, 4, 3])
    write("data/clip.yuv", bytes(FRAMES[layout]) * 2)
    planes = [Image.fromarray(plane) for plane in (Y, *(np.tile(it.repeat(2), (2, 1)) for it in (U, V)))]
    cases = read(AS_IS, f"yuv: {{format: {layout}, size: 4x2, range: full}}")
    assert len(cases) == 2
    assert np.abs(first(cases) - np.asarray(Image.merge("YCbCr", planes).convert("RGB"))).max() <= 1


@pytest.mark.parametrize(("matrix", "red"), [("bt601", (81, 90, 240)), ("bt709", (63, 102, 240))])
def test_studio_red_with_padded_rows(values, matrix, red):
    echo(x=[1, 2, 2, 3])
    y, u, v = red
    write("data/a_2x2.nv12", bytes([y, y, 0, 0, y, y, 0, 0, u, v, 0, 0]))
    assert values(AS_IS, f"yuv: {{matrix: {matrix}, stride: 4}}")[0] == pytest.approx([255, 0, 0] * 4, abs=1)


def test_frames_need_their_layout(refusal):
    echo(x=[1, 2, 4, 3])
    write("data/a.yuv", bytes(13))
    assert "raw frames do not say their layout" in refusal(AS_IS)
    assert "it has 13 bytes, but a frame of 4x2 nv21 has 12" in refusal(AS_IS, "yuv: {format: nv21, size: [4, 2]}")
