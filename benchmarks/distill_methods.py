"""Every way of making a small set, at each size, and the paper's three ablations.

    OMP_NUM_THREADS=1 python -m benchmarks.distill_methods DATASET FOLDER

Each row is a `vision.fit distill` into FOLDER, unless it is already there. Run `mdm` and `mdm-plus` once before, or
the first rows' times will include the features and the experts.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.measuring import machine, run_process
from distill.corpus.parts import Corpus
from distill.corpus.sources import Source
from distill.encoders.config import ImageEncoderConfig
from distill.evaluation.students import StudentConfig, score_sets
from distill.sets import load, provenance_of
from vision.runs import RunFolder

METHODS = ("random", "herding", "k-center", "forgetting", "k-means", "mdm", "mdm-plus")
ABLATIONS = {
    "none": [],
    "seeds: noise": ["--model.seeding=noise"],
    "seeds: random": ["--model.seeding=random"],
    "seeds: images": ["--model.seeding=image-k-means"],
    "seeds: texts": ["--model.seeding=text-k-means"],
    "teacher: anchor": ["--model.teacher.kind=anchor"],
    "teacher: expert": ["--model.teacher.kind=expert"],
    "teacher: blend": ["--model.teacher.kind=blend"],
    "loss: InfoNCE": ["--model.loss.agreement=0", "--model.loss.discrepancy=0"],
    "loss: and agreement": ["--model.loss.discrepancy=0"],
    "loss: and discrepancy": ["--model.loss.agreement=0"],
}
_STUDENTS, _ABLATION_STEPS = 3, 25
_UNSEEN = ImageEncoderConfig("facebook/dinov2-small", 112)


def method_flags(method: str, pairs: int) -> list[str]:
    flags = [f"--preset={method}", f"--model.pairs={pairs}"]
    if method == "mdm" and pairs >= 500:  # The paper's rates for that size
        flags += ["--model.update.image_lr=1000", "--model.update.text_lr=1000"]
    return flags


def make(data: str, out: Path, flags: list[str]) -> None:
    if not (record := out / "cost.json").exists():
        settings = [f"--data.path={data}", f"--model.students.count={_STUDENTS}", f"--out={out}", "--overwrite"]
        cost = run_process(sys.executable, "-m", "vision.fit", "distill", *flags, *settings)
        record.write_text(json.dumps({"cpu_minutes": cost.cpu_seconds / 60}))


def read(file: Path) -> Any:
    return json.loads(file.read_text())


def own_score(run: Path) -> str:
    row = read(RunFolder(run).metrics)["test"]["distilled"]
    return f"{row['mean_recall']:.1f} ± {row['mean_recall_std']:.1f}"


def unseen_score(run: Path, corpus: Corpus) -> str:
    distilled = load(run)
    pairs = corpus.encoder.fitted(distilled.rgb()), distilled.texts
    return f"{score_sets(lambda _: pairs, corpus.test, StudentConfig(), range(_STUDENTS))[:, -1].mean():.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, nargs="+", default=[100, 200, 500])
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    cells = {(method, pairs): options.folder / f"{method}-{pairs}" for method in METHODS for pairs in options.pairs}
    ablated = {name: options.folder / "-".join(name.replace(":", "").split()) for name in ABLATIONS}
    jobs = {out: method_flags(*cell) for cell, out in reversed(cells.items())}  # The longest first
    short = [*method_flags("mdm", options.pairs[0]), f"--trainer.max_steps={_ABLATION_STEPS}"]
    jobs |= {out: short + ABLATIONS[name] for name, out in ablated.items()}
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda out: make(options.data, out, jobs[out]), jobs))

    corpus = Corpus(Source(options.data).load(), _UNSEEN, provenance_of(load(next(iter(jobs)))).text_encoder)
    print(machine())
    print("| |", " | ".join(f"{pairs} pairs | Minutes" for pairs in options.pairs), "| The first, with DINOv2 |")
    for method in METHODS:
        runs = [cells[method, pairs] for pairs in options.pairs]
        columns = (f"{own_score(run)} | {read(run / 'cost.json')['cpu_minutes']:.1f}" for run in runs)
        print(f"| `{method}` | {' | '.join(columns)} | {unseen_score(runs[0], corpus)} |", flush=True)
    for name, run in ablated.items():
        print(f"| {name} | {own_score(run)} |")


if __name__ == "__main__":
    main()
