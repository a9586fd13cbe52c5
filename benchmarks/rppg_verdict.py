"""How often POS answers, and how often wrongly, on generated colour traces. Prints a Markdown table."""

import numpy as np

from benchmarks.generated_pulses import beats, frame_times_s, skin_run
from rppg.analysis import Circumstances, analyse
from rppg.canonical.template import FPS

TRIALS, WRONG_BPM = 500, 5


def main() -> None:
    print("| Length | No pulse: answered | Pulse: answered | Of those, wrong | Wrong with no verdict |")
    print("| --- " * 5 + "|")
    for seconds in (5, 10, 20, 60):
        rng = np.random.default_rng([1, seconds])
        empty, pulsing = (np.array([trial(rng, seconds, strength) for _ in range(TRIALS)]) for strength in (0, 1))
        answered, wrong, guessed_wrong = pulsing.sum(axis=0)
        print(f"| {seconds} s | {empty[:, 0].sum()} | {answered} | {wrong} | {guessed_wrong} |", flush=True)
    print(f"Counts out of {TRIALS}. Wrong is more than {WRONG_BPM} bpm off.")


def trial(rng: np.random.Generator, seconds: int, strength: float) -> tuple[bool, bool, bool]:
    """Whether there is an answer, whether it is wrong, and whether the clearest peak is."""
    bpm, amplitude, drift = rng.uniform(40, 200), *np.exp(rng.uniform(np.log([1e-4, 1e-5]), np.log([3e-3, 3e-4])))
    pulse = strength * amplitude * beats(frame_times_s(seconds), bpm, harmonic=rng.uniform(0, 0.8))
    result, (found,) = analyse([skin_run(rng, pulse, drift=drift)], "pos", Circumstances((0, seconds), FPS))
    wrong = result.bpm is not None and abs(result.bpm - bpm) > WRONG_BPM
    return result.reliable, wrong, abs(found.rates_bpm.mean() - bpm) > WRONG_BPM


if __name__ == "__main__":
    main()
