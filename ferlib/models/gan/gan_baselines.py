"""TP-GAN, DR-GAN and FF-GAN, built from LD-GAN's layers so that only their ideas differ.

TP-GAN and FF-GAN measure identity with a pretrained face recogniser. Here the discriminator learns
to classify the training subjects, and its last layer replaces that recogniser.
"""

import torch
from torch import Tensor, nn

from ferlib.expressions import EXPRESSIONS
from ferlib.models.gan.discriminator import Discriminator
from ferlib.models.gan.generator import Generator, GeneratorOutput
from ferlib.models.gan.parts import PATCH_HEAD_SIZE, Decoder, Encoder, PatchHead, SkipConnections
from ferlib.models.gan.patches import PATCH_SIZE, Region, extract_patches
from ferlib.sizes import HEAD_COEFFICIENT_COUNT

POSE_COUNT, FRONTAL_POSE_INDEX = 5, 2  # DR-GAN's pose classes: -90 to 90 degrees in steps of 45
NOISE_SIZE = 50
COEFFICIENT_COUNT = HEAD_COEFFICIENT_COUNT + 1  # FF-GAN also estimates the yaw


class TPGAN(Generator):
    """Huang et al. 2017: a U-Net global pathway, and a local pathway for each of four patches."""

    architecture = "tp-gan"
    regions = (
        Region(left=16, top=24, width=40, height=40),
        Region(left=72, top=24, width=40, height=40),
        Region(left=44, top=60, width=40, height=32),
        Region(left=40, top=88, width=48, height=32),
    )

    def __init__(self, width: str = "narrow", refine: bool = True) -> None:
        super().__init__(width, refine=refine)
        widths, latent_size = self.widths, self.widths.latent_size
        self.encoder = Encoder(widths, widths.input_size)
        self.decoder = Decoder(widths, latent_size, refine)
        self.skips = SkipConnections(self.encoder, self.decoder, pool_rows=False)
        self.patch_encoders = nn.ModuleList(Encoder(widths, PATCH_SIZE) for _ in self.regions)
        channels = self.decoder.channels[PATCH_HEAD_SIZE]
        self.patch_heads = nn.ModuleList(
            PatchHead(latent_size, channels, region) for region in self.regions
        )
        self.expression_head = nn.Linear(5 * latent_size, len(EXPRESSIONS))

    def forward(self, faces: Tensor, landmarks: Tensor) -> GeneratorOutput:
        latent, features = self.encoder(self.downsample(faces))
        patches = extract_patches(faces, landmarks).unbind(1)
        latents = [encoder(x)[0] for encoder, x in zip(self.patch_encoders, patches, strict=True)]
        local_features = [head(x) for head, x in zip(self.patch_heads, latents, strict=True)]
        face = self.decoder(latent, [torch.stack(local_features).amax(0), *self.skips(features)])
        return GeneratorOutput(face, self.expression_head(torch.cat([latent, *latents], dim=1)))

    def build_discriminators(self, subject_count: int) -> dict[str, Discriminator]:
        classes = {"person": subject_count}
        return {"face": Discriminator(self.widths, classes=classes, patchwise=True)}


class DRGAN(Generator):
    """Tran et al. 2017: a pose-conditioned decoder, and a discriminator of identity and pose.

    The paper's latent vector has 320 values. None of its losses preserves an expression, so the
    discriminator here classifies that too.
    """

    architecture = "dr-gan"

    def __init__(self, width: str = "narrow", refine: bool = True) -> None:
        super().__init__(width, refine=refine)
        widths, latent_size = self.widths, self.widths.latent_size * 5 // 4
        self.encoder = Encoder(widths, widths.input_size, latent_size)
        self.decoder = Decoder(widths, latent_size + POSE_COUNT + NOISE_SIZE, refine)
        self.expression_head = nn.Linear(latent_size, len(EXPRESSIONS))

    def forward(
        self, faces: Tensor, landmarks: Tensor, pose: int = FRONTAL_POSE_INDEX
    ) -> GeneratorOutput:
        latent, _ = self.encoder(self.downsample(faces))
        one_hot_pose = torch.eye(POSE_COUNT, device=faces.device)[pose].expand(len(faces), -1)
        noise = latent.new_zeros(len(faces), NOISE_SIZE)
        if self.training:
            noise.uniform_(-1, 1)
        face = self.decoder(torch.cat([latent, one_hot_pose, noise], dim=1))
        return GeneratorOutput(face, self.expression_head(latent))

    def build_discriminators(self, subject_count: int) -> dict[str, Discriminator]:
        classes = {"person": subject_count, "pose": POSE_COUNT, "expression": len(EXPRESSIONS)}
        return {"face": Discriminator(self.widths, classes=classes)}


class FFGAN(Generator):
    """Yin et al. 2017: the coefficients of a fitted 3D head condition a U-Net generator."""

    architecture = "ff-gan"

    def __init__(self, width: str = "narrow", refine: bool = True) -> None:
        super().__init__(width, refine=refine)
        widths, latent_size = self.widths, self.widths.latent_size + COEFFICIENT_COUNT
        self.regressor = Encoder(widths, widths.input_size, COEFFICIENT_COUNT)
        self.encoder = Encoder(widths, widths.input_size)
        self.decoder = Decoder(widths, latent_size, refine)
        self.skips = SkipConnections(self.encoder, self.decoder, pool_rows=False)
        self.expression_head = nn.Linear(latent_size, len(EXPRESSIONS))

    def forward(self, faces: Tensor, landmarks: Tensor) -> GeneratorOutput:
        faces = self.downsample(faces)
        (latent, features), (coefficients, _) = self.encoder(faces), self.regressor(faces)
        latent = torch.cat([latent, coefficients], dim=1)
        face = self.decoder(latent, self.skips(features))
        return GeneratorOutput(face, self.expression_head(latent), coefficients)

    def build_discriminators(self, subject_count: int) -> dict[str, Discriminator]:
        return {"face": Discriminator(self.widths, classes={"person": subject_count})}
