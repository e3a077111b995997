"""nnspec against its peers, side by side. It prints Markdown tables, and keeps every figure in a JSON file.

A heat of two epochs finds each workload's best peer, and fills the cache of compiled steps. Then nnspec and
that peer take turns at ten epochs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import predicting
import sweeping
from workloads import DEVICE, WORKLOADS, make_data, spec

HERE = Path(__file__).absolute().parent
OURS = ["nnspec", "nnspec_compiled"]
PEERS = ["hand_loop", "tutorial_loop", "lightning", "keras_jax"]  # each with its own defaults
TUNED = "keras_jax_tuned"
HEAT_LIMIT = 60  # seconds


def timed(arguments, folder, python=sys.executable, limit=None):
    started = time.perf_counter()
    done = subprocess.run([python, *map(str, arguments)], cwd=folder, capture_output=True, timeout=limit)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started


def contest(contestant, name, data, epochs, limit=None):
    python = os.environ["LUDWIG_PYTHON"] if contestant == "ludwig" else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        try:
            whole = timed([HERE / "contestants.py", contestant, name, data, epochs], folder, python, limit)
        except subprocess.TimeoutExpired:
            return None
        result = json.loads(Path(folder, "result.json").read_text())
    print(name, contestant, f"{median(result['epochs'][1:]):.3f} s an epoch", file=sys.stderr)
    return result | {"whole": whole}


def steady(results):
    return median(seconds for result in results for seconds in result["epochs"][1:])


def peak_flops():
    """The best that either of torch's libraries does on a large matrix product."""
    import torch

    x, best = torch.randn(2048, 2048, device=DEVICE), float("inf")
    for each in [x, x.to_mkldnn() if x.is_cpu else x] * 10:
        started = time.perf_counter()
        torch.nn.functional.linear(each, x)
        torch.get_device_module(DEVICE).synchronize()
        best = min(best, time.perf_counter() - started)
    return 2 * 2048**3 / best


def epoch_flops(name, data):
    """Of direct products: forward, and twice that backward, but the first layer's input takes no gradient."""
    from nnspec.api import known_graph

    work = [
        each.mult_adds for each in known_graph(spec(WORKLOADS[name], data, 1, False))[1].vertices.values()
    ]
    first = 0 if WORKLOADS[name].input else next(filter(None, work))
    return 2 * (3 * sum(work) - first) * len(np.load(f"{data}/{WORKLOADS[name].data}.npz")["y"])


def measure(name, data, rounds):
    peers = PEERS + ["ludwig"] * (name == "table_mlp" and "LUDWIG_PYTHON" in os.environ)
    heat = {
        each: contest(each, name, data, 2, None if each in OURS else HEAT_LIMIT)
        for each in (*OURS, *peers, TUNED)
    }
    times = {each: steady([result]) for each, result in heat.items() if result}
    best = min((each for each in peers if each in times), key=times.get)
    entrants = {*OURS, "hand_loop", best, *([TUNED] if times.get(TUNED, np.inf) < times[best] else [])}
    finals = {each: [] for each in sorted(entrants)}
    for _ in range(rounds):
        for each, results in finals.items():
            results.append(contest(each, name, data, 10))
    return {"heat": heat, "finals": finals, "flops": epoch_flops(name, data)}


def table(title, rows):
    header, *rows = rows
    lines = [[title, *header], ["---"] * (len(header) + 1), *rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n")


def lead(workload, ours, figure=steady):
    """Over the best peer."""
    finals = workload["finals"]
    return min(figure(each) for peer, each in finals.items() if peer not in (*OURS, TUNED)) / figure(
        finals[ours]
    )


def draw(workloads, path):
    from nnspec.reports.markup import tag
    from nnspec.reports.svg import GREY, PALETTE, label, picture, save

    leads = {name: [lead(each, who) for who in OURS] for name, each in workloads.items()}
    unit, height = 440 / max(map(max, leads.values())), 60 + 40 * len(leads)
    parts = [label(8, 18, "Speed of an epoch, against the best peer", font_size=13, font_weight="bold")]
    for place, title in enumerate(("default settings", "compile: true")):
        parts.append(label(400 + 110 * place, 18, title, fill=PALETTE[place]))
    for row, (name, pair) in enumerate(leads.items()):
        parts.append(label(92, 54 + 40 * row, name, "end"))
        for place, value in enumerate(pair):
            top, width = 34 + 40 * row + 16 * place, round(value * unit)
            parts.append(tag("rect", x=100, y=top, width=width, height=14, fill=PALETTE[place]))
            parts.append(label(106 + width, top + 11, f"{value:.2f}x"))
    level = round(100 + unit)
    parts.append(tag("path", d=f"M{level} 28V{height - 24}", stroke=GREY, stroke_dasharray="3 3"))
    save(picture(600, height, "speed", parts, label(level, height - 8, "the best peer", "middle")), path)


def report(found):
    workloads, peak = found["workloads"], found["peak"]

    def row(title, cell):
        return [title, *(cell(each) for each in workloads.values())]

    def seconds(contestant, each):
        if contestant in each["finals"]:
            return f"{steady(each['finals'][contestant]):.3g}"
        result = each["heat"].get(contestant, "")
        return f"({steady([result]):.3g})" if result else "too slow" if result is None else ""

    def middle(key):
        return lambda results: median(result[key] for result in results)

    def ratio(ours, figure):
        return lambda each: f"{lead(each, ours, figure):.2f}x"

    def trio(figure, form):
        return lambda each: " / ".join(
            form.format(figure(each["finals"][who])) for who in (*OURS, "hand_loop")
        )

    def shares(each):
        return " / ".join(f"{each['flops'] / steady(each['finals'][who]) / peak:.0%}" for who in OURS)

    def compiling(each):
        first, second = each["heat"][OURS[1]]["epochs"]
        return f"{first - second:.0f}"

    everyone = (*OURS, *PEERS, TUNED, "ludwig")
    table(
        "seconds an epoch",
        [list(workloads), *(row(who, lambda each, who=who: seconds(who, each)) for who in everyone)],
    )
    figures = {"epoch": steady, "whole command": middle("whole")}
    table(
        "against the best peer",
        [
            list(workloads),
            *(
                row(f"{title}, {who}", ratio(who, figure))
                for title, figure in figures.items()
                for who in OURS
            ),
        ],
    )
    table(
        "nnspec / compiled / hand loop",
        [
            list(workloads),
            row("whole command, s", trio(middle("whole"), "{:.1f}")),
            row("peak memory, MB", trio(middle("megabytes"), "{:.0f}")),
            row("test accuracy", trio(middle("accuracy"), "{:.2f}")),
            row(f"share of {peak / 1e9:.0f} GFLOP/s", shares),
            row("cold compile, s", compiling),
        ],
    )
    cases = {
        title: [median(times[who]) for who in ("nnspec", "script")]
        for title, times in found["predict"].items()
    }
    rows = [
        [title, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x"]
        for title, (ours, theirs) in cases.items()
    ]
    table("predict, s", [["nnspec", "script", "ratio"], *rows])
    times = {who: median(each) for who, each in found["sweep"].items()}
    rows = [[who, f"{each:.1f}", f"{each / times['nnspec']:.2f}x"] for who, each in times.items()]
    table("sweep", [["seconds", "against nnspec"], *rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, "predict", "sweep"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, default=Path("bench.json"))
    parser.add_argument("--data", type=Path, help="keeps the workloads' arrays for the next time")
    parser.add_argument("--chart", type=Path, help="draws the ratios, into a .svg or .png file")
    options = parser.parse_args()
    found = {"peak": peak_flops(), "workloads": {}, "predict": {}, "sweep": {}}
    with tempfile.TemporaryDirectory() as scratch:
        data = str(options.data.absolute()) if options.data else scratch
        os.environ["XDG_CACHE_HOME"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/cache"
        for name in options.workloads:
            if name == "predict":
                for title, commands in predicting.prepare(Path(scratch)).items():
                    turns = [{who: timed(each, scratch) for who, each in commands.items()} for _ in range(5)]
                    found["predict"][title] = {who: [turn[who] for turn in turns] for who in commands}
            elif name == "sweep":
                for who, command in [*sweeping.prepare(Path(scratch)).items()] * options.rounds:
                    with tempfile.TemporaryDirectory() as folder:
                        found["sweep"].setdefault(who, []).append(timed(command, folder))
            else:
                kind = WORKLOADS[name].data
                if not Path(data, f"{kind}.npz").exists():
                    x, y, test_x, test_y = make_data(kind)
                    np.savez(f"{data}/{kind}.npz", x=x, y=y)
                    np.savez(f"{data}/{kind}_test.npz", x=test_x, y=test_y)
                found["workloads"][name] = measure(name, data, options.rounds)
            found["peak"] = max(found["peak"], peak_flops())
            options.json.write_text(json.dumps(found))
    report(found)
    if options.chart:
        draw(found["workloads"], options.chart)


if __name__ == "__main__":
    main()
