import wareyard


def test_elsi_is_near_the_oracle_and_ahead_of_rkme_task_on_flights(tmp_path):
    loss = wareyard.run(
        "flights", out=tmp_path / "run", compare=True, backend="local", progress=False
    ).summary["loss"]
    assert loss["elsi-traverse"] <= 1.25 * loss["oracle"]
    assert loss["elsi-traverse"] < loss["rkme-task"] < loss["random"]
