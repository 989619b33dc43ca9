"""Lesson 11: its checks, and the claims in its prose."""

import torch

from fercourse.lesson11.checks import LANDMARKS
from ferlib import load_model

WRONG_ANSWERS = {
    "maxout": [
        ("x.chunk(2, dim=1)", "x[:, ::2], x[:, 1::2]", "neighbouring channels"),
        ("torch.maximum", "torch.minimum", "larger value"),
        ("dim=1", "dim=0", "must be a tensor of shape"),
    ],
    "encoder": [
        ("2 * channels[index + 1]", "channels[index + 1]", "`convs.0.0.weight` must be"),
        ("2 * images - 1", "images", "`2 * images - 1`"),
        ("maxout(conv(x))", "maxout(conv(x)).relu()", "the only activation"),
        ("kernel_size // 2", "0", "must halve the size"),
        ("self.fc1(x)), features", "self.fc1(x))", "return `latent, features`"),
    ],
    "decoder": [
        ("x = x + self.refiners", "x += self.refiners", "in-place"),
        ("x.sigmoid()", "x", "end with a sigmoid"),
        ("F.leaky_relu(x, 0.2)", "F.relu(x)", "slope 0.2"),
        ("x = x + residual", "pass", "add every residual"),
        ("base.logit(0.02)", "base", "`base.logit(0.02)`"),
        ("x + self.refiners", "self.refiners", "add the refiner's output"),
    ],
    "ld_gan": [
        (
            "latents.chunk(4)",
            "[self.local_encoder(x)[0] for x in (left_eye, right_eye.flip(3), nose, mouth)]",
            "call `local_encoder` once",
        ),
        ("right_eye.flip(3)", "right_eye", "mirrored right eye"),
        ("torch.maximum(f_nose, f_mouth)", "(f_nose + f_mouth) / 2", "`f_m` must come last"),
        ("[f_i, f_e, f_m]", "[f_e, f_m, f_i]", "must start with `f_i`"),
    ],
    "discriminator": [
        (">= 4", "> 4", "needs 6 convolutions"),
        ("min(height, width)", "max(height, width)", "needs 3 convolutions"),
        (".flatten(1)", ".flatten(1).sigmoid()", "no sigmoid"),
        ("2 * self.region.crop(faces) - 1", "self.region.crop(faces)", "`2 * x - 1`"),
    ],
    "symmetry_loss": [
        ("right.flip(3)", "right", "symmetric image must score 0"),
        (".abs()", ".square()", "absolute differences"),
        (".mean()", ".mean().item()", "keeps its gradient"),
    ],
}


def test_wrong_answer_is_rejected(lesson, wrong_answer):
    lesson.assert_rejected(*wrong_answer)


@torch.no_grad()
def test_shipped_weights_load_into_the_solution(lesson):
    names, shipped = lesson.load_definitions(), load_model("ld-gan")
    generator = names["LDGAN"]("narrow", skips=True, refine=True)
    generator.load_state_dict(shipped.state_dict())
    faces = torch.rand(2, 3, 128, 128, generator=torch.Generator().manual_seed(0))
    faces[1] = 0.9 + 0.1 * faces[1]  # bright enough for the exposure correction
    inputs = faces, LANDMARKS.expand(2, 5, 2)
    actual = names["ExposureCorrected"](generator).eval()(*inputs).face
    torch.testing.assert_close(actual, shipped(*inputs).face, atol=1e-4, rtol=0)


def test_stored_run_is_in_the_stated_ranges(lesson):
    trained, frozen = (
        lesson.get_number(rf"{name}: mean absolute error ([\d.]+)")
        for name in ("trained", "frozen")
    )
    assert trained < frozen / 2
    direct, frontalised, published, _ = (float(row[-1][:-1]) for row in lesson.get_table("Turned"))
    assert direct < frontalised
    assert abs(frontalised - published) <= 10
    sharp, blurred, average = (
        lesson.get_number(rf"{name}: mean probability of real ([\d.]+)")
        for name in ("sharp", "blurred", "average")
    )
    assert sharp > 0.5 > max(blurred, average)
    profile, frontal, uniform = (float(row[-1]) for row in lesson.get_table("Symmetry"))
    assert profile > frontal > uniform == 0
