"""Small models and data that several test files share."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import torch

from bertcap import build_model
from bertcap.config.settings import Train
from bertcap.data.store import write_store
from bertcap.models.bert_decoder import BertCaptioner, BertShape
from bertcap.system.own_code import OwnCode
from bertcap.training.batches import CaptionSet, noisy
from bertcap.training.examples import Inputs, training_captions
from bertcap.training.losses import Reward, cross_entropy, self_critical
from bertcap.training.run import Run
from bertcap.training.validation import Validation
from bertcap.training.vocabulary import Words
from cells import code_cells

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
CAPTIONERS = ["m2", "aoanet", "xlan", "bert"]
WIDTH = 12  # of the features
SENTENCES = [
    "a dog runs on the grass",
    "two cats sleep",
    "a red car waits at the lights",
    "the bird sings in a tree",
    "rain falls on the roof",
    "a child eats an apple",
]
OWN_MODEL = """
from torch import nn

class Decoder(nn.Module):
    def __init__(self, vocab_size, feature_size, width=32):
        super().__init__()
        self.words, self.project = nn.Embedding(vocab_size, width), nn.Linear(feature_size, width)
        self.gru, self.output = nn.GRU(width, width, batch_first=True), nn.Linear(width, vocab_size)
        self.output.weight = self.words.weight

    def first(self, features, mask):
        return self.project((features * mask[..., None]).sum(1))[None].tanh()

    def forward(self, features, tokens, mask):
        states, _ = self.gru(self.words(tokens), self.first(features, mask))
        return self.output(states)
"""


def toy_model(name, vocab_size, dropout=0.1, seed=0):
    torch.manual_seed(seed)
    if name == "bert":
        return BertCaptioner(
            BertShape(vocab_size, layers=2, width=32, heads=2, feed_forward=64, dropout=dropout), WIDTH
        )
    more = {"decoder_layers": 2, "memory_slots": 3} if name == "m2" else {}
    sizes = {"width": 32, "heads": 2, "encoder_layers": 2, "dropout": dropout, **more}
    return build_model(name, vocab_size=vocab_size, feature_size=WIDTH, **sizes)


def toy_task(folder, **overrides):
    """Six items, each with its own features and sentence, repeated in every split."""
    settings = Train(**{"min_count": 1, "batch_items": 3, "beams": (2,), "max_words": 16, "max_length": 10} | overrides)
    rows = [(f"{split}{n}", "", split, text) for split in ("train", "val", "test") for n, text in enumerate(SENTENCES)]
    corpus = pd.DataFrame(rows, columns=["id", "file", "split", "caption"])

    def extract(ids):
        return ((i, np.random.default_rng(int(i[-1])).normal(size=(2 + int(i[-1]) % 3, WIDTH))) for i in ids)

    store = write_store(folder / "features", list(corpus["id"]), extract, {})
    table = training_captions(corpus, None, settings, 0)
    vocabulary, inputs = Words.counted(table["caption"], 1), Inputs(store, corpus, settings, 0)
    return settings, CaptionSet(table, vocabulary, inputs, settings), Validation(corpus, vocabulary, inputs, settings)


def train(model, captions, validate, settings, folder):
    """By the loop in notebook 03 itself."""
    (source,) = (source for tags, source in code_cells("03") if "loop" in tags)
    loop = source[source.index("run = Run(") : source.index("save_description(")]
    given = {"model": model, "captions": captions, "validate": validate, "recipe": settings, "folder": folder}
    given |= {"vocabulary": captions.vocabulary, "reward": Reward(captions, settings)}
    given["own_loss"] = OwnCode(settings.loss) if settings.loss else None
    calls = {call.__name__: call for call in (Run, noisy, cross_entropy, self_critical)}
    variables = given | calls
    exec(loop, variables)
    return variables["trained"]


def serving(files, *, cut_first_at=None, ranges=True):
    """A file server on loopback. Yields its address and the Range headers that it was sent."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path[1:] not in files:
                return self.send_error(404)
            asked.append(self.headers.get("Range"))
            start = int(asked[-1][6:-1]) if asked[-1] and ranges else 0
            body = files[self.path[1:]][start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:cut_first_at] if len(asked) == 1 else body)

        def log_message(self, *_):
            pass

    return on_loopback(Handler, asked)


@contextmanager
def on_loopback(handler, asked):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()
