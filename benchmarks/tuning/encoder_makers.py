"""Records what the encoders' own libraries answer, for the tests to compare with.

    python -m benchmarks.tuning.encoder_makers

Run it in an environment of its own, with sentence-transformers, timm and Pillow, once
tests/support/hub_models.py has fetched the real models. It rewrites tests/fixtures/encoders.json.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer

TESTS = Path(__file__).parents[2] / "tests"
sys.path.insert(0, str(TESTS))
from support import encoders, hub_models  # noqa: E402

KEPT = 8  # numbers of each encoding


def of_texts(folder: str | Path) -> np.ndarray:
    return SentenceTransformer(str(folder)).encode(encoders.TEXTS)


def of_pictures(folder: str | Path) -> np.ndarray:
    if "pretrained_cfg" in json.loads(Path(folder, "config.json").read_text()):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return model(torch.stack([prepare(picture) for picture in encoders.pictures()])).numpy()
    model = transformers.AutoModel.from_pretrained(folder).eval()
    prepare = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    output = model(**prepare(encoders.pictures(), return_tensors="pt"))
    is_resnet = model.config.model_type == "resnet"
    return (output.pooler_output.flatten(1) if is_resnet else output.last_hidden_state[:, 0]).numpy()


def main() -> None:
    answers = {}
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for encode, tiny, real in (
            (of_texts, encoders.OF_TEXT, hub_models.SENTENCES[:1]),
            (of_pictures, encoders.OF_PICTURES, hub_models.PICTURES),
        ):
            folders = {name: write(Path(scratch, name)) for name, write in tiny.items()}
            for name in real:
                folders[name] = snapshot_download(name, allow_patterns="*.json", local_files_only=True)
            answers |= {name: encode(folder).astype(float) for name, folder in folders.items()}
    lines = [
        f' "{name}": {(X / np.linalg.norm(X, axis=1, keepdims=True))[:, :KEPT].round(6).tolist()}'
        for name, X in answers.items()
    ]
    (TESTS / "fixtures/encoders.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
