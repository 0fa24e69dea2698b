"""The model of bytes, its corpus, its scorer and decoder, and looping a pretrained model."""

import math
import re
import subprocess
import sys
import tracemalloc

import pytest
import torch

import latentloops as ll
from latentloops.cli import main
from latentloops.language import ByteDecoder, bits_per_byte, complete, surprises
from latentloops.models.retrofit import Retrofitted
from latentloops.models.text import ByteLoop, Grams, rotate
from latentloops.objectives import GrowingWindows
from latentloops.streams import seeded_weights
from latentloops.tasks.base import IGNORED, Episodes
from latentloops.tasks.source import Assignments, Source, corpus, far_closers, windows

TEXT = "def é(x):\n    return [x, {1: x}]\n"


def scrambled(**options):
    """A new model ignores its context, since its layers start as the identity."""
    with seeded_weights(0):
        model = ByteLoop(**{"d_model": 16, "heads": 2, "steps": 3, "context": 16} | options)
        for weight in model.parameters():
            weight.data.normal_(0, 0.3)
    return model


def test_a_turned_dot_product_depends_only_on_distance(generator):
    q, k = torch.randn(2, 8, generator=generator)
    turns = scrambled().turns
    scores = rotate(q, turns) @ rotate(k, turns).T
    assert torch.allclose(scores[1:, 1:], scores[:-1, :-1], atol=1e-5)
    assert scores[0, 0] == pytest.approx(q @ k) and scores[0].std() > 0.1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tied": False, "inject": False},
        {"rank": 2, "core": 2, "prelude": 0},
        {"grams": 101, "sharpness": 2.0, "slowest": 1e6},
    ],
)
def test_cached_decoding_gives_the_logits_of_a_whole_pass(options):
    model, text = scrambled(**options), [*TEXT.encode()[:16]]
    decoder = ByteDecoder(model)
    logits = torch.stack([decoder.feed(byte) for byte in text])  # so no byte saw a later one
    assert torch.allclose(logits, model(query=[text])[0], atol=1e-4)
    with pytest.raises(ValueError, match="cache is full"):
        decoder.feed(0)
    decoder = ByteDecoder(model)
    for first, end in (0, 7), (7, 8), (8, 11), (11, 16):  # several bytes at once
        assert torch.allclose(decoder.feed(*text[first:end]), logits[end - 1], atol=1e-4)


def test_a_byte_looks_up_the_four_n_grams_that_end_at_it():
    grams, text = Grams(rows=1009, d_model=4), b"a latent loop"
    grams.table.weight.data, grams.mix.weight.data = torch.arange(1009.0)[:, None], torch.eye(4)
    rows = grams(torch.tensor([[*text]]))[0, -1].tolist()
    for length, row in zip(range(2, 6), rows, strict=True):
        digits = [byte + 1 for byte in text[-length:-1]] + [text[-1]]
        assert row == sum(digit * 257**place for place, digit in enumerate(digits)) % 1009


@pytest.mark.parametrize("update, shape", [(0, (8, 8)), (9, (8, 2)), (10, (3, 4)), (99, (1, 8))])
def test_windows_grow_and_keep_their_labels(update, shape, generator):
    class Spy:
        def loss(self, output, answer):
            assert answer.shape == shape and torch.equal(output + 1, answer)
            assert (output.diff() == 1).all()
            return output.float()

    def echo(query, **_):
        return query

    echo.steps, text = 1, torch.arange(64).view(8, 8)
    batch, objective = (
        Episodes(query=text, answer=text + 1),
        GrowingWindows(stages=((5, 8, 2), (10, 3, 4), (20, 1, 99))),
    )
    starts = {objective(echo, Spy(), batch, generator, update).item() for _ in range(100)}
    assert len(starts) == 8 - shape[1] + 1  # every stretch is drawn


def test_an_early_exit_leaves_its_last_keys_for_the_steps_that_it_skips():
    model, text = scrambled(), [*b"abcab"]
    decoder = ByteDecoder(model, settled=100)
    logits = torch.stack([decoder.feed(byte) for byte in text])
    assert decoder.taken == 5 and torch.allclose(logits, model(query=[text], steps=1)[0], atol=1e-4)
    assert decoder.caches[1].any() and torch.equal(decoder.caches[3], decoder.caches[1])


def test_completion_is_greedy_or_seeded_and_outlasts_the_context():
    model, known = scrambled(), [*b"\nab"]
    for _ in range(10):
        known.append(int(model(query=[known])[0, -1].argmax()))
    assert complete(model, "ab", 10) == bytes(known[3:]).decode(errors="replace")
    drawn = [complete(model, TEXT, 20, temperature=1, seed=seed) for seed in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]


def test_every_byte_is_scored_once_from_the_bytes_before_it():
    model, known = scrambled(), [10, *TEXT.encode()]
    expected = []
    for at in range(1, len(known)):
        first = max((at - 9) // 8, 0) * 8  # windows of 16 start every 8 bytes
        chance = model(query=[known[first:at]], steps=2)[0, -1].softmax(0)[known[at]]
        expected.append(-math.log2(chance.item()))
    assert torch.cat([*surprises(model, TEXT, 2)]).tolist() == pytest.approx(expected, abs=1e-3)
    assert bits_per_byte(model, TEXT, 2) == pytest.approx(sum(expected) / len(expected), abs=1e-4)


@pytest.mark.parametrize("text", ["a", "\0", "日本語", "\ud800", "x" * 17])
def test_an_even_guess_costs_eight_bits_on_any_string(text):
    model = scrambled()
    torch.nn.init.zeros_(model.head.weight), torch.nn.init.zeros_(model.head.bias)
    assert bits_per_byte(model, text) == pytest.approx(8)


def test_scoring_holds_one_window_of_a_long_text():
    model, text = scrambled(), "é" * 2_000_000
    tracemalloc.start()
    next(surprises(model, text))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


def test_bad_input_is_refused_by_name():
    model = scrambled()
    for call, message in {
        lambda: bits_per_byte(model, ""): "empty",
        lambda: bits_per_byte(model, b"a"): "use a str",
        lambda: bits_per_byte(model, "a", steps=0): "steps is 0",
        lambda: bits_per_byte(torch.nn.ReLU(), "a"): "ReLU",
        lambda: complete(model, "a", temperature=-1): "temperature",
        lambda: model(query=[[0] * 17]): "from 1 to 16",
        lambda: model(query=[[256]]): "symbol 256",
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_corpus_is_split_by_file_and_must_be_the_one_that_is_named(tmp_path, monkeypatch):
    about = tmp_path / "tiny-1.0.dist-info"
    about.mkdir()
    files = {f"m{n}.py": f"x = {n % 200}\n" for n in range(300)}  # a hundred are copies
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (about / "METADATA").write_text("Name: tiny\nVersion: 1.0\n")
    (about / "RECORD").write_text("".join(f"{name},,\n" for name in files))
    with pytest.raises(ValueError, match=r"missing; run `pip install tiny==1\.0`"):
        corpus("tiny==1.0", "")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match=r"version 1\.0 is installed"):
        corpus("tiny==2.0", "")
    with pytest.raises(ValueError, match="have the digest") as refusal:
        corpus("tiny==1.0", "")
    digest = re.findall("'([0-9a-f]+)'", str(refusal.value))[0]
    splits = corpus("tiny==1.0", digest)
    lines = b"".join(splits.values()).splitlines()
    assert all(splits.values()) and len(lines) == len(set(lines)) == 200
    (tmp_path / "m0.py").write_text("x = 'edited'\n")
    corpus.cache_clear()
    with pytest.raises(ValueError, match="have the digest"):
        corpus("tiny==1.0", digest)


def test_reproduce_skips_an_experiment_whose_corpus_is_missing(monkeypatch, capsys):
    monkeypatch.setattr("latentloops.cli.reproduce.distributions", lambda name: [])
    main(["reproduce", "text"])
    assert "text: skipped, because it needs `pip install astropy==" in capsys.readouterr().out


def test_a_window_is_labelled_with_its_next_bytes_and_scored_in_bits():
    rows = windows(b"abcdefg", 3)
    assert [bytes(row) for row in rows.query.tolist()] == [b"abc", b"def"]
    assert [bytes(row) for row in rows.answer.tolist()] == [b"bcd", b"efg"]
    rows.answer[0, 0] = IGNORED
    assert Source().score(torch.zeros(2, 3, 256), rows.answer).tolist() == pytest.approx([8, 8])


def test_a_far_closer_is_one_that_the_last_opener_does_not_give_away():
    text = b")f(a[0], {g(1)}) [(]"
    assert [at for at, far in enumerate(far_closers(text)) if far] == [14]
    assert far_closers(b"(a[0])")[-1] and not far_closers(b"(a(0))")[-1]


@pytest.mark.parametrize("hops", range(4))
def test_python_agrees_with_the_assignments(hops, generator):
    episodes = Assignments(hops).sample(5, generator)
    for query, answer in zip(episodes.query.tolist(), episodes.answer.tolist(), strict=True):
        exec(text := bytes(query).decode(), values := {})
        comments = re.findall(r"#(\w)=(\d)", text)
        assert len(comments) == 20 and all(values[n] == int(digit) for n, digit in comments)
        links = dict(re.findall(r"(?m)^(\w)=(\w)$", text))
        asked = [at for at, label in enumerate(answer) if label != IGNORED]
        assert len(asked) == 1
        for at in asked:
            name = text[at - 1]  # of `#b=`
            assert text[:at].count("#") == 1  # so no earlier comment gives its digit away
            for _ in range(hops + 1):
                name = links[name]
            assert name == chr(answer[at]) == text[at + 1]


def test_the_shipped_model_trains_in_90_minutes():
    assert ll.runs("text")[0].cpu_seconds <= 90 * 60


def test_the_shipped_model_reaches_its_target_on_other_packages():
    assert ll.measured("text-scores/packages").query("steps == 4").bits.mean() <= 1.40


def test_the_shipped_model_is_small_and_needs_no_corpus():
    [run] = ll.runs("text")
    assert sum(weight.numel() for weight in run.model.parameters()) <= 2_000_000
    program = (
        "import importlib.metadata as found, latentloops as ll, latentloops.language as language;"
        "found.distribution = None;"  # as if no package could be found
        f"print(language.bits_per_byte(ll.load('text'), {TEXT!a}))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert float(printed.stdout) == pytest.approx(bits_per_byte(run.model, TEXT), abs=1e-3)


@pytest.mark.parametrize("family", ["GPT2", "Llama"])
def test_a_retrofitted_loop_repeats_the_middle_layers(family):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 20, "hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
    with seeded_weights(0):
        config = getattr(transformers, f"{family}Config")(**sizes, intermediate_size=16)
        network = transformers.AutoModelForCausalLM.from_config(config).eval()
    layers = network.transformer.h if family == "GPT2" else network.model.layers
    tokens, calls = torch.tensor([[3, 1, 4, 1, 5]]), []
    before = network(tokens).logits
    for number, layer in enumerate(layers):
        layer.register_forward_hook(lambda *_, number=number: calls.append(number))
    model = Retrofitted(network, layers, slice(1, 3), steps=2)
    assert not torch.allclose(model(tokens), before, atol=1e-5) and calls == [0, 1, 2, 1, 2, 3]
    assert torch.allclose(model(tokens, steps=1), before, atol=1e-5)
