"""The learnware package's side of learnware_files.py, which runs it in its environment: RESULT FOLDER.

It reads the specifications that wareyard left in the folder, and leaves its own there.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from learnware.specification import RKMETableSpecification


def main(result: Path, folder: Path) -> None:
    def loaded(name: str) -> RKMETableSpecification:
        specification = RKMETableSpecification()
        specification.load(str(folder / f"{name}.json"))
        return specification

    torch.set_num_threads(1)
    np.random.seed(0)  # noqa: NPY002 - Its k-means draws from the global stream.
    torch.manual_seed(0)
    found = {"ours": {"there": float(loaded("one").dist(loaded("other")))}}
    for name, nonnegative in (("valid", True), ("free", False)):
        fitted = RKMETableSpecification()
        fitted.generate_stat_spec_from_data(np.load(folder / "rows.npy"), nonnegative_beta=nonnegative)
        fitted.save(str(folder / f"{name}.json"))
        found[name] = {"there": float(fitted.dist(loaded("rows"))), "sum": float(fitted.get_beta().sum())}
    result.write_text(json.dumps(found))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
