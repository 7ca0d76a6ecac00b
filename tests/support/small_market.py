"""A market that runs in a fraction of a second, and whose names are all traps for a page or a spreadsheet."""

import csv

import numpy as np

PARTS = ("<script>window.ran=1</script>", "=1+1", '$x$ & "q"', "</title><img src=x onerror=window.ran=1>")
COLUMNS = ("=SUM(A1)", "<b>bold</b>")


def write_small_market(folder, rows=160):
    """Returns the scenario's path. Each part has so many rows."""
    rng = np.random.default_rng(0)
    with (folder / "rows.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["site", *COLUMNS, "y"])
        for index, part in enumerate(PARTS):
            for a, b, noise in rng.normal(size=(rows, 3)):
                writer.writerow([part, round(a + 3 * index, 3), round(b, 3), round(a * index + noise, 3)])
    scenario = folder / "small.toml"
    scenario.write_text(
        'data = { path = "rows.csv", target = "y", party = ["site"] }\n'
        'developers.learners = ["linear", { kind = "network", hidden = [4], epochs = 2 }]\n'
        "specification.size = 4\n"
    )
    return scenario


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
