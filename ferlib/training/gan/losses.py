"""Eq. 1-6 of the paper, our additions to them, and the other frontalisers' loss terms."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ferlib.data.augment import LIGHT, augment
from ferlib.data.loaders import Batch
from ferlib.faces.images import LUMA_WEIGHTS
from ferlib.metadata import get_metadata
from ferlib.models.gan import DRGAN, FFGAN, TPGAN, Generator, GeneratorOutput
from ferlib.models.gan.gan_baselines import FRONTAL_POSE_INDEX
from ferlib.training.gan.recipes import GanRecipe

# TP-GAN's and FF-GAN's loss weights, on the scale where the pixel loss has 1.
TOTAL_VARIATION_WEIGHT, IDENTITY_WEIGHT, REGRESSION_WEIGHT = 0.01, 0.02, 0.1
LossTerms = dict[str, tuple[float, Tensor]]  # the weight and the value of each named loss


def compute_pixel_loss(generated: Tensor, target: Tensor) -> Tensor:
    """Eq. 2: the L1 loss."""
    return F.l1_loss(generated, target)


def compute_symmetry_loss(generated: Tensor) -> Tensor:
    """Eq. 3: the L1 loss between the left half and the mirrored right half."""
    left, right = generated.chunk(2, dim=3)
    return F.l1_loss(left, right.flip(3))


def sample_labels(logits: Tensor, is_real: bool, smooth: bool) -> Tensor:
    """A discriminator's targets: 1 for real and 0 for generated, or samples of 0.8-1 and 0-0.1."""
    if not smooth:
        return torch.full_like(logits, float(is_real))
    low, high = (0.8, 1.0) if is_real else (0.0, 0.1)
    return torch.empty_like(logits).uniform_(low, high)


def compute_discriminator_loss(
    real_logits: Tensor, fake_logits: Tensor, smooth: bool = True
) -> Tensor:
    """Eq. 4, negated so that the discriminator minimizes it. Guessing scores 2 ln 2."""
    real_labels = sample_labels(real_logits, True, smooth)
    fake_labels = sample_labels(fake_logits, False, smooth)
    real_loss = F.binary_cross_entropy_with_logits(real_logits, real_labels)
    return real_loss + F.binary_cross_entropy_with_logits(fake_logits, fake_labels)


def compute_adversarial_loss(fake_logits: Tensor) -> Tensor:
    """The generator's non-saturating loss, -ln D. ln(1 - D) has no gradient while D is near 0."""
    return F.binary_cross_entropy_with_logits(fake_logits, torch.ones_like(fake_logits))


def compute_total_discriminator_loss(
    discriminators: nn.ModuleDict, batch: Batch, generated: Tensor, recipe: GanRecipe
) -> Tensor:
    """Eq. 6, plus the cross-entropy of any auxiliary heads on the real images."""
    total = generated.new_zeros(())
    for name, discriminator in discriminators.items():
        real, poses = batch.frontal_images, torch.full_like(batch.labels, FRONTAL_POSE_INDEX)
        if "pose" in getattr(discriminator, "auxiliary_heads", ()):  # it must see every pose
            real, poses = real.clone(), (batch.yaws / 45).round().long() + FRONTAL_POSE_INDEX
            real[1::2] = batch.images[1::2]
            poses[::2].fill_(FRONTAL_POSE_INDEX)
        output = discriminator(torch.cat([real, generated]))
        real_logits, fake_logits = output.logits.chunk(2)
        loss = compute_discriminator_loss(real_logits, fake_logits, recipe.smooth_labels)
        total = total + recipe.get_discriminator_weight(name) * loss
        if on_real := {key: value[: len(real)] for key, value in output.auxiliary_logits.items()}:
            total = total + _compute_auxiliary_loss(on_real, batch, poses)
    return total


def compute_content_losses(
    generator: Generator, output: GeneratorOutput, batch: Batch, recipe: GanRecipe
) -> LossTerms:
    """The generator's losses that need no discriminator."""
    face, target = output.face, batch.images if recipe.literal_pixels else batch.frontal_images
    expression_loss = F.cross_entropy(output.expression_logits, batch.labels)
    terms = {"expression": (recipe.expression_weight, expression_loss)}
    if isinstance(generator, DRGAN):
        return terms
    terms["pixel"] = recipe.pixel_weight, compute_pixel_loss(face, target)
    if generator.regions:
        losses = [compute_pixel_loss(r.crop(face), r.crop(target)) for r in generator.regions]
        weight = recipe.pixel_weight if isinstance(generator, TPGAN) else recipe.patch_weight
        terms["patch_pixel"] = weight, torch.stack(losses).mean()
    terms["symmetry"] = recipe.symmetry_weight, compute_symmetry_loss(face)
    if isinstance(generator, TPGAN | FFGAN):
        vertical, horizontal = (face.diff(dim=dim).abs().mean() for dim in (2, 3))
        terms["variation"] = TOTAL_VARIATION_WEIGHT, vertical + horizontal
    if output.coefficients is not None:
        expected = torch.cat([batch.coefficients, batch.yaws[:, None] / 90], dim=1)
        error = (output.coefficients - expected.nan_to_num()) * expected.isfinite()
        terms["coefficients"] = REGRESSION_WEIGHT, error.square().mean()
        terms["symmetry"] = recipe.symmetry_weight, _compute_masked_symmetry_loss(face, batch.yaws)
    return terms


def compute_adversarial_losses(
    generator: Generator,
    discriminators: nn.ModuleDict,
    face: Tensor,
    batch: Batch,
    recipe: GanRecipe,
) -> LossTerms:
    """The generator's losses that come from the discriminators."""
    terms, adversarial_losses, feature_losses = {}, [], []
    has_identity_loss = isinstance(generator, TPGAN | FFGAN)
    for name, discriminator in discriminators.items():
        output, weight = discriminator(face), recipe.get_discriminator_weight(name)
        adversarial_losses.append(weight * compute_adversarial_loss(output.logits))
        if isinstance(generator, DRGAN):
            frontal = torch.full_like(batch.labels, FRONTAL_POSE_INDEX)
            auxiliary_loss = _compute_auxiliary_loss(output.auxiliary_logits, batch, frontal)
            terms["auxiliary"] = recipe.adversarial_weight, auxiliary_loss
        if recipe.feature_weight or has_identity_loss:
            with torch.no_grad():
                real = discriminator(
                    batch.images if recipe.literal_pixels else batch.frontal_images
                )
            distances = torch.stack(list(map(F.l1_loss, output.features, real.features)))
            feature_losses.append(weight * distances[:-1].mean())
            if has_identity_loss:
                terms["identity"] = IDENTITY_WEIGHT, distances[-1]
    terms["adversarial"] = recipe.adversarial_weight, torch.stack(adversarial_losses).sum()
    if recipe.feature_weight:
        terms["features"] = recipe.feature_weight, torch.stack(feature_losses).sum()
    return terms


def compute_classifier_loss(classifier: nn.Module, generated: Tensor, labels: Tensor) -> Tensor:
    """A frozen classifier's cross-entropy on a quarter of the generated faces.

    They are augmented, so that the generator cannot satisfy it with an adversarial pattern.
    """
    count, size = max(1, len(generated) // 4), get_metadata(classifier).image_size
    channels = generated[:count].split(1, dim=1)
    red, green, blue = map(torch.mul, channels, LUMA_WEIGHTS)
    images = F.interpolate(red + green + blue, size, mode="bilinear", antialias=True)
    return F.cross_entropy(classifier(augment(images.clamp(min=1e-3), LIGHT)), labels[:count])


def _compute_auxiliary_loss(logits: dict[str, Tensor], batch: Batch, poses: Tensor) -> Tensor:
    targets = {"person": batch.subjects, "expression": batch.labels, "pose": poses}
    return torch.stack([F.cross_entropy(logits[name], targets[name]) for name in logits]).sum()


def _compute_masked_symmetry_loss(generated: Tensor, yaws: Tensor) -> Tensor:
    """FF-GAN's symmetry loss: only the occluded side is pulled towards the visible side."""
    side = torch.linspace(-1, 1, generated.shape[3], device=generated.device).sign()
    occlusion = (side * yaws.deg2rad().sin().view(-1, 1, 1, 1)).relu()
    return 2 * (occlusion * (generated - generated.detach().flip(3)).abs()).mean()
