"""The lifelong paper's Table 1 at a small scale, as Markdown.

    python benchmarks/lifelong_table.py domains=LIST [rows=2000] [only=ROW;ROW] [any key of train]

Each domain is cut to its first rows. Thresholds are searched on seed 0, and each row is trained on three other seeds.
The threshold is the best on validation among those that need fewer experts than domains. Scores are on the test split.
The epochs give each row about the training time of LKD, which the last column shows.
"""

import sys
from pathlib import Path

import numpy as np

from mclsearch import api
from mclsearch.config.reading import read_arguments
from trainables.data.domain_list import Domain, domains_in, domains_text
from trainables.data.read import read
from trainables.data.settings import DatasetSettings
from trainables.store import Store

ROWS: dict[str, dict[str, object]] = {
    "LKD": {"method": "lkd"},
    "LKD-COS": {"method": "lkd", "lifelong.similarity": "cosine"},
    "LIMix-Stu": {"method": "limix_stu"},
    "BE-Stu": {"method": "be_stu", "vae.epochs": 9},
    "LTS": {"method": "lts", "gan.epochs": 4, "vae.epochs": 7},
    "LGM": {"method": "lgm", "vae.epochs": 15},
    "fine-tuning": {"method": "finetuned_vae", "vae.epochs": 19},
    "joint training": {"method": "pooled_vae", "vae.epochs": 19},
}


def cut(domain: Domain, rows: int, out: Path) -> str:
    """Every prefix of a split is stratified, so the first rows are a fair subset."""
    file = out / f"{Path(domain.data).stem}-{rows}.npz"
    if not file.exists():
        source, arrays = read(domain.data, DatasetSettings(), out / "cache"), {}
        splits = {"train": source.splits["train"], "val": source.splits["validation"], "test": source.test()}
        for (name, split), count in zip(splits.items(), (rows, rows // 8, rows // 4), strict=True):
            arrays |= {f"x_{name}": split.signals[:count], f"y_{name}": split.targets[:count]}
        np.savez(file, **arrays)
    return str(Domain(str(file), domain.transforms))


def main() -> None:
    given = read_arguments(sys.argv[1:])
    rows, only = int(str(given.pop("rows", 2000))), str(given.pop("only", ""))
    domains, out = domains_in(given["domains"]), Path(str(given.get("out", "mlruns")))
    given["domains"] = domains_text([cut(domain, rows, out) for domain in domains])
    each = [f"sl_{number}" for number in range(1, len(domains) + 1)]
    heads = ["mean SL", *(domain.short for domain in domains), "SSIM", "PSNR", "forgetting", "experts", "teacher size"]
    heads.append("seconds")
    print(f"| row | threshold | {' | '.join(heads)} |\n{'|---' * (len(heads) + 2)}|")
    for row, keys in ROWS.items():
        if only and row not in only.split(";"):
            continue
        chosen = {}
        if keys["method"] in ("lkd", "limix_stu"):
            search = api.tune(**keys | given, sampler="grid", confirm=0, quiet=True)
            chosen = next(c.params for c in search.record.leaderboard if c.metrics["experts"] < len(domains))
        metrics = api.train(**keys | given | chosen, quiet=True).metrics
        figures = map(metrics.figures.get, [*each, "ssim", "psnr", "forgetting", "experts", "teacher_size"])
        cells = (f"{s.score:.4g} ± {s.spread or 0:.2g}" if s else "" for s in (metrics.test, *figures))
        seconds = sum(next(Store(out / "store").manifests(key)).seconds for key in metrics.stages) / len(metrics.seeds)
        print(f"| {row} | {chosen.get('lifelong.threshold', '')} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
