"""Every claim of the two papers, with our evidence. Run this module to print docs/claims.md."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from fercourse import papers
from fercourse.lesson14 import ladder
from fercourse.lesson14.figures import load_view_classifiers
from fercourse.lesson16.reference import Range, compute_margins, get_allowed_range, judge_claim
from fercourse.results import load_history, load_result
from ferlib.expressions import EXPRESSIONS
from ferlib.models import LWCNN, Baseline, DenseNet, SeparableConv, count_macs, count_parameters
from ferlib.report.metrics import compute_recalls, wilson_interval
from ferlib.report.paired import compute_seed_interval

TOLERANCE = 0.1
LESSON_FILES = {
    2: "02_cost_of_a_convolution",
    3: "03_dense_blocks",
    5: "05_confusion_matrices",
    6: "06_attention_and_lwcnn",
    7: "07_small_models_compared",
    9: "09_what_pose_does",
    11: "11_ld_gan_parts",
    12: "12_training_ld_gan",
    13: "13_snapshots_and_early_stopping",
    14: "14_frontalise_then_recognise",
}
INTRODUCTION = """\
# The papers' claims

The claims of [the DSC-DenseNet and LD-GAN paper](https://doi.org/10.3390/electronics12112527) and
[the LWCNN paper](https://doi.org/10.1007/978-981-19-2456-9_76), beside the course's evidence. The
course was written from their text, without their figures or code. Claims are paraphrased.

[Lesson 16](../notebooks/16_the_papers_claims.ipynb) derives the rule and works through the eight
numbered claims. A cost allows anything up to {tolerance:.0%} above the paper's figure, so being cheaper
always passes. A comparison allows any difference above zero. Our evidence is an exact count or a
95% confidence interval.

| Verdict | Meaning | Claims |
|---|---|---|
| supported | Our evidence lies wholly inside what the claim allows | {supported} |
| contradicted | It lies wholly outside | {contradicted} |
| inconclusive | It touches or crosses the limit | {inconclusive} |
| not tested | We lack the data, the specification or a long enough run. This is no evidence against the claim | {not tested} |

Counts are for 48×48 grey faces and seven classes. Scores come from `data/results/`; see
[the results](results.md) for their recipes and hardware. All shipped weights were trained with our
additions. To regenerate this page, run `python -m fercourse.lesson16.ledger > docs/claims.md`.
"""  # noqa: E501
COMMANDS = """\
## Running the missing tests

Most need a GPU. CK+ and KDEF need [your own copy](data.md), and we have not run them on the
originals. Both are split by person, which can give lower scores than a split of augmented images.

| Claims | Command |
|---|---|
| The rankings of Table 5 and of the LWCNN paper | `scripts/reproduce.sh comparison` |
| LWCNN's score, with its own recipe | `ferlib compare data/fer2013 --recipe lwcnn-paper --rows lwcnn --out runs/lwcnn` |
| CK+ | `ferlib compare data/ckplus --recipe paper --epochs 150 --rows dsc-densenet lwcnn --out runs/ckplus` |
| KDEF, Figure 16 and Table 6 | `ferlib experiment data/kdef --folds 5 --recipe gpu --out runs/kdef` |
| Label smoothing, on our data | `scripts/reproduce.sh ladder --rows hard-labels` |
| The rival GANs, on our data | `scripts/reproduce.sh rivals` |
"""  # noqa: E501


@dataclass(frozen=True)
class Claim:
    text: str
    evidence: str
    lesson: int
    measurement: float | Range | None = None  # an exact value, an interval, or None if not tested
    at_most: float | None = None  # the paper's figure for a cost
    at_least: float = 0.0  # the lower limit, which applies if `at_most` is None

    def get_verdict(self) -> str:
        if self.measurement is None:
            return "not tested"
        low, high = np.broadcast_to(self.measurement, 2)
        if self.at_most is None:
            return judge_claim(get_allowed_range("at least", self.at_least, TOLERANCE), (low, high))
        return judge_claim(get_allowed_range("at most", self.at_most, TOLERANCE), (low, high))


def format_millions(count: float) -> str:
    return f"{count / 1e6:.2f}M" if count < 2e6 else f"{count / 1e6:.1f}M"


def format_points(interval: Range) -> str:
    return f"{100 * interval[0]:+.1f} to {100 * interval[1]:+.1f} points"


def subtract_scores(first: tuple[float, float], second: tuple[float, float]) -> Range:
    """The interval of the difference between two independent (score, half-width) pairs."""
    difference, half_width = first[0] - second[0], math.hypot(first[1], second[1])
    return difference - half_width, difference + half_width


def get_accuracy(scores: dict) -> tuple[float, float]:
    """A recorded accuracy, and the longer side of its interval."""
    accuracy = scores["accuracy"]
    return accuracy, max(abs(end - accuracy) for end in scores["accuracy_interval"])


def build_cost_claims() -> list[Claim]:
    layers = SeparableConv(128, 32), nn.Conv2d(128, 32, 3, padding=1)
    layer_ratio = count_macs(layers[0], (128, 8, 8)) / count_macs(layers[1], (128, 8, 8))
    macs, standard, bottleneck = (
        count_macs(DenseNet(kind=kind)) for kind in ("separable", "standard", "bottleneck")
    )
    parameters, narrow = count_parameters(DenseNet()), count_parameters(DenseNet(16))
    named = {name: Baseline(name) for name in ("resnet18", "resnet50", "mobilenet-v3")}
    sizes, costs = ([count(x) for x in named.values()] for count in (count_parameters, count_macs))
    reported = np.array([papers.TABLE_5[name][:2] for name in named])
    light = ("squeezenet", "shufflenet", "mobilenet-v3")
    light_macs = max(count_macs(Baseline(name)) for name in light)
    smallest_rival, nearest_rival = (
        papers.TABLE_5[x][0] for x in ("pgc-densenet", "separate-loss")
    )
    return [
        Claim(
            "**1.** DSC-DenseNet has 0.16M parameters",
            f"Table 1 has {format_millions(parameters)}. At half its growth rate it has "
            f"{format_millions(narrow)}",
            3, parameters, papers.PARAMETERS,
        ),
        Claim(
            "**2.** Separable layers cut the network's arithmetic to about 30%",
            f"{macs / standard:.1%} of the standard form, {macs / bottleneck:.1%} of the "
            "bottleneck form",
            3, macs / min(standard, bottleneck), papers.NETWORK_COST,
        ),
        Claim(
            "A separable layer costs 14.2% of a standard one",
            f"{layer_ratio:.1%}",
            2, layer_ratio, papers.LAYER_COST,
        ),
        Claim(
            'The network takes 0.16G "FLOPs"',
            f"{macs / 1e9:.3f}G MACs, the unit of its own formulas. That is less, not equal",
            3, macs, papers.FLOPS,
        ),
        Claim(
            "It has the fewest parameters in Table 5",
            f"{format_millions(parameters)}, against a reported {format_millions(smallest_rival)} "
            "for PGC-DenseNet",
            7, smallest_rival - parameters,
        ),
        Claim(
            "It has about 15% of the parameters of RAN and Separate loss",
            f"{parameters / nearest_rival:.0%} of the smaller one's reported size",
            7, parameters / nearest_rival, papers.SHARE_OF_NEAREST,
        ),
        Claim(
            "SqueezeNet, ShuffleNet and MobileNetV3 take less arithmetic",
            f"At most {format_millions(light_macs)} MACs, against {format_millions(macs)}",
            7, macs - light_macs,
        ),
        Claim(
            "ResNet18, ResNet50 and MobileNetV3 have 11.2M, 23.5M and 4.2M parameters",
            ", ".join(map(format_millions, sizes)),
            7, max(sizes / reported[:, 0]), 1,
        ),
        Claim(
            'They take 90M, 210M and 20M "FLOPs"',
            ", ".join(map(format_millions, costs)) + " MACs",
            7, max(costs / reported[:, 1]), 1,
        ),
        Claim(
            "The costs of Table 5's other six rivals",
            "The text does not specify their versions. The lesson counts ours",
            7,
        ),
    ]  # fmt: skip


def build_classifier_claims() -> list[Claim]:
    test, protocol = load_result("dsc-densenet/test")["all"], load_result("dsc-densenet/protocol")
    matrix = np.array(test["matrix"])
    counts, recalls = matrix.sum(axis=1), compute_recalls(matrix)
    resamples = np.random.default_rng(0).binomial(counts, recalls, (2000, len(counts))) / counts
    easy, hard = (
        [EXPRESSIONS.index(name) for name in names]
        for names in (papers.FER2013_EASIEST, papers.FER2013_HARDEST)
    )
    low, high = np.percentile(compute_margins(resamples, easy, hard), [2.5, 97.5])
    ranking = [EXPRESSIONS[index] for index in np.argsort(-recalls)]
    lead = subtract_scores(papers.TABLE_5["dsc-densenet"][2:], papers.TABLE_5["ran"][2:])
    views = load_result("dsc-densenet/london")["views"]
    drop = subtract_scores(get_accuracy(views["0"]), get_accuracy(views["±90"]))
    claims = [
        Claim(
            "**4.** Happiness and surprise are recognised better than fear and anger",
            f"On PrivateTest the margin is {format_points((low, high))}. Best to worst: "
            f"{', '.join(ranking)}",
            5, (low, high),
        ),
        Claim(
            "**5.** DSC-DenseNet is more accurate than RAN, the best rival in Table 5",
            f"By the paper's own intervals, {format_points(lead)}",
            7, lead,
        ),
        Claim(
            "Turned faces are harder to recognise",
            f"London Set, frontal minus profile: {format_points(drop)}",
            9, drop,
        ),
    ]  # fmt: skip
    for name, others in papers.FER2013_CONFUSIONS.items():
        index = EXPRESSIONS.index(name)
        error_count = counts[index] - matrix[index, index]
        confused_count = sum(matrix[index, EXPRESSIONS.index(other)] for other in others)
        low, high = wilson_interval(confused_count, error_count)
        text = f"{name.capitalize()} is mostly mistaken for {' and '.join(others)}"
        evidence = f"{low:.0%} to {high:.0%} of its errors, where more than half is needed"
        claims.append(Claim(text, evidence, 5, (low - 0.5, high - 0.5)))
    return [
        *claims,
        Claim(
            "It scores 77.3% on FER2013, with recalls from 62% to 93%",
            "Its 4,000 test images cannot be rebuilt. Balanced accuracy on PrivateTest is "
            f"{test['mean_recall']:.1%}, and "
            f"{protocol['steps']['disgust_copies']['mean_recall']:.1%} on our nearest imitation",
            5,
        ),
        Claim("The other scores in Table 5", "The same test set, and no long run of the rivals", 7),
        Claim("It scores 96.7% on CK+, with recalls from 92% to 100%", "Needs CK+", 5),
    ]


def measure_deconvolution_learning(seed: int) -> float:
    """The error of a transposed convolution after training, as a fraction of its initial error."""
    torch.manual_seed(seed)
    layer, images = nn.ConvTranspose2d(1, 1, 4, 2, 1), torch.randn(8, 1, 8, 8)
    optimizer, losses = torch.optim.SGD(layer.parameters(), 0.5), []
    for _ in range(50):
        loss = F.mse_loss(layer(images), F.interpolate(images, scale_factor=2))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses[-1] / losses[0]


def build_gan_claims() -> list[Claim]:
    baseline = load_view_classifiers()["frontal"]["London Set"]
    before, after = (
        load_result(name)["views"]["turned"] for name in ("frontal/london", "ld-gan/london-frontal")
    )
    gain = subtract_scores(get_accuracy(after), get_accuracy(before))
    distance = baseline["views"]["turned"]["closeness"]["distance"]
    ratios = [measure_deconvolution_learning(seed) for seed in range(3)]
    ratio, half_width = compute_seed_interval(np.array([ratios]))
    results, local_gains = ladder.load_ladder(), {}
    for data in (ladder.RENDERED, ladder.LONDON):
        mean, radius = ladder.compare_rows(results, "paper", "global", data)
        local_gains[data] = (mean - radius) / 100, (mean + radius) / 100
    return [
        Claim(
            "**6.** Frontalising raises the accuracy on turned faces",
            f"London Set, with our additions: {format_points(gain)}. The paper's own comparison "
            "is between two data sets",
            14, gain,
        ),
        Claim(
            "**7.** Eq. 2 as printed rewards a frontal face (implied by its use)",
            f"London Set: its loss is 0 for a copy of the input, and {distance:.2f} for the "
            "true frontal view",
            11, -distance,
        ),
        Claim(
            "**8.** A deconvolution cannot learn",
            f"Trained to enlarge images, one layer keeps {ratio:.0%} of its initial error",
            11, (ratio - half_width, ratio + half_width), at_least=1,
        ),
        Claim(
            "The local discriminators have the same layers as the global one",
            f"With Table 4's padding they need {papers.CRITIC_INPUT} rows of pixels. The eye "
            f"patch has {min(papers.EYE_PATCH)}",
            11, min(papers.EYE_PATCH), at_least=papers.CRITIC_INPUT,
        ),
        Claim("The pipeline scores 92.7% on KDEF, with Figure 16's recalls", "Needs KDEF", 14),
        Claim(
            "Table 6: LD-GAN beats TP-GAN, DR-GAN and FF-GAN",
            "Needs KDEF, and we have no long run of the rivals",
            14,
        ),
        Claim(
            "The local discriminators preserve the expression better",
            f"In the loss ladder they add {format_points(local_gains[ladder.LONDON])} on the "
            f"London Set, and {format_points(local_gains[ladder.RENDERED])} on renders. The "
            "verdict is on real faces",
            14, local_gains[ladder.LONDON],
        ),
        Claim("The symmetry loss speeds up convergence", "No recorded run omits it", 11),
        Claim(
            "Two slower discriminator updates per step balance the training",
            "The lesson's run is too short to compare the generators",
            12,
        ),
        Claim("Label smoothing improves generalisation", "No long run has hard labels", 12),
        Claim(
            "Long training can ruin the generator, and watching ten faces detects it",
            "Shown only for a divergence that we provoke",
            13,
        ),
    ]  # fmt: skip


def build_lwcnn_claims() -> list[Claim]:
    parameters = count_parameters(LWCNN())
    with torch.device("meta"):
        sizes = [count_parameters(Baseline(x)) for x in papers.LWCNN_FER2013 if x != "lwcnn"]
    accuracy, epoch_count = load_result("lwcnn/test")["all"]["accuracy"], len(load_history("lwcnn"))
    return [
        Claim(
            "**3.** LWCNN has fewer parameters than VGG16, InceptionV3, ResNet50 and DenseNet121",
            f"{format_millions(parameters)}, against {format_millions(min(sizes))} to "
            f"{format_millions(max(sizes))}",
            7, min(sizes) - parameters,
        ),
        Claim(
            "It scores 74.5% on FER2013 after 200 epochs",
            f"Our version scores {accuracy:.1%} on PrivateTest, with another recipe and "
            f"{epoch_count} epochs",
            6,
        ),
        Claim("It beats those four on FER2013", "No long run of the rivals", 7),
        Claim("It scores 97.8% on CK+, and beats them there", "Needs CK+", 5),
        Claim(
            "Its attention blocks help (implied: it gives no score without them)",
            "No recorded ablation is long enough",
            6,
        ),
    ]  # fmt: skip


def build_claims() -> dict[str, list[Claim]]:
    """Every claim, by section."""
    with torch.random.fork_rng(devices=[]):
        return {
            "DSC-DenseNet: costs": build_cost_claims(),
            "DSC-DenseNet: accuracy": build_classifier_claims(),
            "LD-GAN": build_gan_claims(),
            "LWCNN": build_lwcnn_claims(),
        }


def render_page(sections: dict[str, list[Claim]]) -> str:
    """The Markdown of docs/claims.md."""
    counts = Counter(claim.get_verdict() for claims in sections.values() for claim in claims)
    lines = [INTRODUCTION.format(tolerance=TOLERANCE, **counts)]
    for title, claims in sections.items():
        lines += [
            f"## {title}\n",
            "| Claim | Our evidence | Verdict | Lesson |",
            "|---|---|---|---|",
        ]
        for claim in claims:
            link = f"[{claim.lesson:02}](../notebooks/{LESSON_FILES[claim.lesson]}.ipynb)"
            lines.append(f"| {claim.text} | {claim.evidence} | {claim.get_verdict()} | {link} |")
        lines.append("")
    return "\n".join([*lines, COMMANDS])


if __name__ == "__main__":
    print(render_page(build_claims()), end="")
