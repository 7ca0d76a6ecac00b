"""Pretrained encoders: their outputs, where they come from, what is refused, and the cache."""

import hashlib
import importlib.util
import json
import sqlite3
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from safetensors.numpy import load_file, save_file

from support import encoders, hub_models
from support.encoders import TEXTS, text_encoder, write_json
from wareyard import InputError
from wareyard.progress import Progress
from wareyard.scenarios.data.encoders import encode_sentences, encoder, surroundings
from wareyard.scenarios.data.encoders.photograph import Photograph
from wareyard.scenarios.data.encoders.pictures import encode_pictures
from wareyard.scenarios.data.settings import Images

# What sentence-transformers, transformers and timm answer: see benchmarks/tuning/encoder_makers.py.
MAKERS = json.loads((Path(__file__).parents[2] / "fixtures/encoders.json").read_text())
MANY = [" ".join(np.random.default_rng(n).choice(encoders.WORDS[4:], 8 + n % 30)) for n in range(100)]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAREYARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def bert(tmp_path):
    return text_encoder(tmp_path / "bert")


class Counting(Progress):
    def __init__(self, stop_at=None):
        self.total, self.done, self._stop_at = 0, 0, stop_at

    def stage(self, label, total=None):
        self.total += total or 0

    def advance(self, steps=1):
        self.done += steps
        if self.done == self._stop_at:
            raise KeyboardInterrupt


def of_texts(name, texts=TEXTS, progress=None):
    with surroundings([Path.cwd()], progress or Progress()):
        return encode_sentences(str(name), texts, "note", [])[0]


def of_pictures(name, pictures=None, **settings):
    shown = [
        Photograph(hashlib.sha256(p.tobytes()).digest(), p.copy) for p in pictures or encoders.pictures()
    ]
    return encode_pictures(str(name), Images(**settings), shown, [])[0]


def onnx_encoder(folder, nodes, inputs, weights=(), name="model.onnx", **saving):
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [helper.make_tensor_value_info(*each) for each in inputs], [output])
    graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in dict(weights).items())
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, folder / name, **saving)
    return folder


@pytest.mark.parametrize("name", [*encoders.OF_TEXT, *encoders.OF_PICTURES])
def test_each_architecture_answers_as_its_makers_library_does(name, tmp_path):
    folder = (encoders.OF_TEXT | encoders.OF_PICTURES)[name](tmp_path / name)
    X = of_texts(folder) if name in encoders.OF_TEXT else of_pictures(folder)
    np.testing.assert_allclose(X[:, :8], MAKERS[name], atol=1e-5)


@pytest.mark.download
@pytest.mark.slow
@pytest.mark.parametrize("name", hub_models.SENTENCES + hub_models.PICTURES)
def test_real_models_answer_as_their_makers_libraries_do(name):
    X = of_texts(name) if name in hub_models.SENTENCES else of_pictures(name)
    rows = 3 if name.startswith("Xenova") else len(X)  # Its settings cut a long text later.
    expected = MAKERS[name.replace("Xenova", "sentence-transformers")]
    np.testing.assert_allclose(X[:rows, :8], expected[:rows], atol=1e-5)


@pytest.mark.download
@pytest.mark.slow
def test_a_real_model_gives_the_same_bits_at_its_recorded_revision_on_any_threads(monkeypatch, tmp_path):
    monkeypatch.setattr(encoder, "cores", lambda: 1)
    X, record = encode_sentences(hub_models.SENTENCES[0], MANY[:20], "note", [])
    assert record.name.startswith(f"{hub_models.SENTENCES[0]}@")
    monkeypatch.setattr(encoder, "cores", lambda: 4)
    monkeypatch.setenv("WAREYARD_CACHE", str(tmp_path / "other"))
    again, same = encode_sentences(record.name, MANY[:20][::-1], "note", [])
    assert (same, again[::-1].tobytes()) == (record, X.tobytes())


def test_an_onnx_encoder_of_text_is_pooled_and_its_outside_weights_are_hashed(tmp_path):
    table = np.random.default_rng(0).normal(size=(len(encoders.WORDS), 40)).astype(np.float32)
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])]
    inputs = [(name, TensorProto.INT32, ["n", "t"]) for name in ("input_ids", "attention_mask")]
    outside = {"save_as_external_data": True, "location": "model.onnx_data"}
    folder = onnx_encoder(tmp_path / "e", nodes, inputs, {"table": table}, "onnx/model.onnx", **outside)
    encoders.write_tokenizer(folder)
    X, record = encode_sentences(str(folder), ["The cat"], "note", [])
    mean = table[[0, 10, 5, 2]].mean(axis=0)
    np.testing.assert_allclose(X[0], mean / np.linalg.norm(mean), atol=1e-6)
    (folder / "onnx/model.onnx_data").write_bytes((-table).tobytes())
    negated, changed = encode_sentences(str(folder), ["The cat"], "note", [])
    assert changed.sha256 != record.sha256
    np.testing.assert_array_equal(negated, -X)


@pytest.mark.parametrize("shape", [["n", 3, 4, 4], ["n", 4, 4, 3]])
def test_an_onnx_encoder_of_pictures_gets_its_colours_where_it_wants_them(tmp_path, shape):
    nodes, inputs = [helper.make_node("Identity", ["x"], ["y"])], [("x", TensorProto.FLOAT, shape)]
    folder = onnx_encoder(tmp_path / "e", nodes, inputs, name="mine.onnx")
    with pytest.raises(InputError, match=r"no preprocessor_config\.json"):
        of_pictures(folder)
    write_json(folder / "preprocessor_config.json", {"size": 4} | encoders.MOMENTS)
    colour = (np.array([255, 0, 51]) / 255 - encoders.MOMENTS["image_mean"]) / encoders.MOMENTS["image_std"]
    X = of_pictures(folder, [Image.new("RGB", (9, 30), (255, 0, 51))])
    np.testing.assert_allclose(X[0], colour / np.linalg.norm(colour), atol=1e-6)
    with pytest.raises(InputError, match="4 by 4 pixels only"):
        of_pictures(folder, size=8)


def test_an_encoder_that_answers_at_random_is_refused(tmp_path):
    nodes = [helper.make_node("RandomNormalLike", ["x"], ["y"])]
    folder = onnx_encoder(tmp_path / "e", nodes, [("x", TensorProto.FLOAT, [1, 3, 4, 4])])
    write_json(folder / "preprocessor_config.json", {"size": 4} | encoders.MOMENTS)
    with pytest.raises(InputError, match="one input in two ways"):
        of_pictures(folder)


def test_the_record_has_the_hash_that_sha256sum_gives_and_no_path(bert):
    names = sorted(str(path.relative_to(bert)) for path in bert.rglob("*.*"))
    lines = "".join(f"{hashlib.sha256((bert / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    (bert / "README.md").write_text("It changes nothing.")
    notes = []
    with surroundings([bert.parent / "elsewhere", bert.parent]):
        _, record = encode_sentences("bert", [*TEXTS, "half a pair: \ud800"], "note", notes)
    assert (record.name, record.sha256) == (None, hashlib.sha256(lines.encode()).hexdigest())
    assert "bert" not in notes[0].shareable
    assert "first 150 tokens of 1 text" in notes[0].shareable


def changed(name, **keys):
    return lambda folder: write_json(folder / name, json.loads((folder / name).read_text()) | keys)


def with_a_further_layer(folder):
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"adapter.weight": np.ones(3, np.float32)}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (changed("config.json", model_type="t5"), "architecture 't5' is none of bert"),
        (changed("config.json", hidden_act="swish"), "activation 'swish'"),
        (changed("config.json", position_embedding_type="rotary"), "not absolute"),
        (changed("config.json", num_hidden_layers=3), r"encoder\.layer\.2.* is missing"),
        (changed("1_Pooling/config.json", pooling_mode_max_tokens=True), "its pooling"),
        (with_a_further_layer, "further layers, such as 'adapter"),
        (
            lambda f: write_json(f / "modules.json", [{"type": "a.Dense", "path": "2"}]),
            "further step 'Dense'",
        ),
        (lambda f: (f / "1_Pooling/config.json").unlink(), "no 1_Pooling"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "never loaded"),
        (lambda f: (f / "model.safetensors").write_bytes(b"\0" * 99), "its weights"),
        (lambda f: (f / "model.safetensors").write_text("version https://git-lfs"), "Git LFS pointer"),
        (lambda f: (f / "model.safetensors").rename(f / "model.onnx"), r"model\.onnx is damaged"),
        (lambda f: (f / "config.json").write_text("{"), "not JSON"),
        (lambda f: (f / "config.json").write_text("[]"), "make no sense"),
        (lambda f: (f / "tokenizer.json").unlink(), r"no tokenizer\.json"),
    ],
)
def test_what_cannot_be_run_faithfully_is_refused(bert, cache, spoil, message):
    spoil(bert)
    with pytest.raises(InputError, match=message):
        of_texts(bert)
    assert not cache.exists()


def test_a_size_must_suit_the_patches_and_a_thin_strip_is_not_blown_up(tmp_path):
    folder = encoders.picture_transformer(tmp_path / "e")
    with pytest.raises(InputError, match="multiple of 4"):
        of_pictures(folder, size=18)
    strip, square = Image.new("RGB", (1_000_000, 1), "red"), Image.new("RGB", (5, 5), "red")
    np.testing.assert_array_equal(*of_pictures(folder, [strip, square], size=64))


def test_without_the_extra_the_message_names_it(bert, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "tokenizers" and find(name))
    with pytest.raises(InputError, match=r"needs tokenizers: pip install 'wareyard\[encoders\]'"):
        of_texts(bert)


def test_the_hub_is_asked_only_for_a_name_that_is_not_cached_and_with_no_telemetry(bert, monkeypatch):
    import huggingface_hub as hub
    from huggingface_hub import constants

    asked = []

    def download(name, revision, allow_patterns, local_files_only=False):
        assert constants.HF_HUB_DISABLE_TELEMETRY
        assert all(pattern.endswith((".json", ".safetensors")) for pattern in allow_patterns)
        asked.extend([] if local_files_only else [(name, revision)])
        return bert

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(hub, "snapshot_download", download)
    X = of_texts(bert)
    for name in ("./owner/model", "model", "a/b/c", "", "https://example.org/model"):
        with pytest.raises(InputError, match="is no folder in"):
            of_texts(name)
    assert not asked
    np.testing.assert_array_equal(of_texts("owner/model@v2"), X)
    # The weights come from the commit that the settings came from.
    assert asked == [("owner/model", "v2"), ("owner/model", bert.name)]
    monkeypatch.setattr(hub, "get_cached_repo_tree", lambda name, revision: [])
    of_texts("owner/model")
    assert len(asked) == 2


def test_a_model_that_cannot_be_had_is_bad_input():
    with pytest.raises(InputError, match="is no folder, is not in the Hugging Face cache, and cannot be"):
        of_texts("owner/model")


def test_a_row_has_the_same_bits_alone_on_any_threads_and_from_the_cache(bert, monkeypatch, tmp_path):
    monkeypatch.setattr(encoder, "cores", lambda: 5)
    X, progress = of_texts(bert, MANY), Counting()
    assert of_texts(bert, MANY[::-1] + MANY, progress).tobytes() == np.vstack([X[::-1], X]).tobytes()
    assert progress.total == 0
    monkeypatch.setattr(encoder, "cores", lambda: 1)
    monkeypatch.setenv("WAREYARD_CACHE", str(tmp_path / "other"))
    assert of_texts(bert, MANY[7:8]).tobytes() == X[7].tobytes()
    assert of_texts(bert, MANY).tobytes() == X.tobytes()


def test_an_interrupted_encoding_resumes(bert, monkeypatch):
    monkeypatch.setattr(encoder, "cores", lambda: 1)
    with pytest.raises(KeyboardInterrupt):
        of_texts(bert, MANY, Counting(stop_at=70))
    of_texts(bert, MANY, progress := Counting())
    assert progress.total == progress.done == 100 - 64


def test_other_weights_or_settings_do_not_use_the_cache(bert, tmp_path):
    before = of_texts(bert)
    assert not np.allclose(of_texts(text_encoder(bert, seed=1)), before)
    folder = encoders.picture_transformer(tmp_path / "e")
    ways = [{}, {"size": 20}, {"invert": True}]
    assert len({of_pictures(folder, **way).tobytes() for way in ways}) == len(ways)


def test_the_cache_is_private_and_damage_is_never_read_as_an_encoding(bert, cache):
    X = of_texts(bert)
    (file,) = cache.rglob("*.sqlite")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]
    with sqlite3.connect(file) as database:
        database.execute("UPDATE encodings SET vector = zeroblob(32) WHERE rowid = 2")
    database.close()
    np.testing.assert_array_equal(of_texts(bert, progress=(progress := Counting())), X)
    assert progress.done == 1
    file.write_bytes(b"not a database" * 99)
    with pytest.raises(InputError, match="Delete that file"):
        of_texts(bert)


def test_a_cache_that_cannot_be_made_is_bad_input(bert, cache):
    cache.write_text("a file")
    with pytest.raises(InputError, match="WAREYARD_CACHE"):
        of_texts(bert)
