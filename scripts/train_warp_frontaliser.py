"""Train `ld-gan-warp` from `ld-gan`, on rendered heads, the London Set and turned FER2013 faces."""

import argparse
from dataclasses import replace
from pathlib import Path

from ferlib.data import Split, mix, open_faces, open_paired, split
from ferlib.data.turning import make_turned_views
from ferlib.metadata import get_metadata, set_metadata
from ferlib.models import load_model
from ferlib.models.gan import LDGAN
from ferlib.training.gan import GAN_RECIPES
from ferlib.training.runs import record_run

RECIPE = replace(GAN_RECIPES["gpu"], learning_rate=1.5e-3, muon_learning_rate=4e-3)


def build_generator() -> LDGAN:
    """The shipped `ld-gan`, with a newly initialised warp pathway."""
    start, generator = load_model("ld-gan"), LDGAN("narrow", warp=True)
    generator.load_state_dict(start.state_dict(), strict=False)
    set_metadata(generator, get_metadata(start))
    return generator


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fer2013")
    parser.add_argument("london")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--turned-faces", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=110, help="per epoch")
    parser.add_argument("--batch-size", type=int, default=24)
    args = parser.parse_args()
    turned = make_turned_views(split(open_faces(args.fer2013)).train, args.turned_faces, seed=0)
    splits = [split(open_paired("crowd")), split(open_paired(args.london))]
    data = mix([*splits, Split(turned, turned[:0], turned[:0])], [0.4, 7, 1])
    recipe = replace(RECIPE, steps=args.steps, batch_size=args.batch_size)
    record = record_run(args.out, build_generator, data, recipe, started_from="ld-gan")
    print(record["history"][-1])
