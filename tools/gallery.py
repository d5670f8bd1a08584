"""Redraw docs/gallery.md and its pictures.

    python tools/gallery.py [--out docs] [--format svg|png] [--screenshot]

Each entry below is shown in the gallery as it stands: its docstring is the title and the text, and its body the code.
That code is written as users write it, so an entry that would need annotations inside is marked `no_type_check`.
"""

import argparse
import inspect
import shutil
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import no_type_check

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

Entry = Callable[[], mg.Drawing]

ENTRIES: dict[str, Entry] = {}


def entry(function: Entry) -> Entry:
    ENTRIES[function.__name__.replace("_", "-")] = function
    return function


@entry
@no_type_check
def lstm_by_hand() -> mg.Drawing:
    """An LSTM, written by hand

    The cell is recognised by its structure, and the names are read from the code.
    """
    W_f, W_i, W_g, W_o = (mg.randn(7, 4, requires_grad=True) for _ in range(4))
    h, c = mg.zeros(4), mg.zeros(4)
    for x in mg.randn(2, 3):
        hx = mg.cat([h, x])
        f, i, o = mg.sigmoid(hx @ W_f), mg.sigmoid(hx @ W_i), mg.sigmoid(hx @ W_o)
        g = mg.tanh(hx @ W_g)
        c = f * c + i * g
        h = o * mg.tanh(c)
    loss = h.square().sum()
    return mg.draw(loss)


@entry
@no_type_check
def gru_by_hand() -> mg.Drawing:
    """A GRU, written by hand

    On column vectors, and with z weighing the candidate. The figure follows what ran.
    """
    W_z, W_r, W_g = (mg.randn(4, 7, requires_grad=True) for _ in range(3))
    h = mg.zeros(4)
    for x in mg.randn(2, 3):
        hx = mg.cat([h, x])
        z, r = mg.sigmoid(W_z @ hx), mg.sigmoid(W_r @ hx)
        g = mg.tanh(W_g @ mg.cat([r * h, x]))
        h = (1 - z) * h + z * g
    return mg.draw(h.square().sum())


@entry
def rolled() -> mg.Drawing:
    """Rolled up

    One cell, and a state that loops back. It has no numbers, since each would be true of one step only.
    """
    rnn, head = nn.RNN(3, 8), nn.Linear(8, 2)
    output, _ = rnn(mg.randn(5, 1, 3))
    return mg.draw(head(output), rolled=True)


@entry
@no_type_check
def scalar_rnn() -> mg.Drawing:
    """A scalar RNN

    Small enough to check by hand. Single numbers are shown with their signs, and each weight's gradient is the sum of
    its strip.
    """
    w_xh = mg.tensor(0.5, requires_grad=True)
    w_hh = mg.tensor(0.8, requires_grad=True)
    h, loss = mg.tensor(0.0), 0
    for x in mg.tensor([1.0, 0.0, 1.0]):
        h = mg.tanh(w_xh * x + w_hh * h)
        loss += 0.5 * (h - 1) ** 2
    return mg.draw(loss)


@entry
@no_type_check
def jacobians() -> mg.Drawing:
    """Each step's factor

    The gradient is multiplied by one factor at each step back: −0.346 × 0.457 = −0.158, and −0.158 × 0.700 = −0.111.
    """
    w_xh = mg.tensor(0.5, requires_grad=True)
    w_hh = mg.tensor(0.8, requires_grad=True)
    h = mg.tensor(0.0)
    for x in mg.tensor([1.0, 0.0, 1.0]):
        h = mg.tanh(w_xh * x + w_hh * h)
    return mg.draw(0.5 * (h - 1) ** 2, jacobians=True)


@entry
@no_type_check
def exercise() -> mg.Drawing:
    """An exercise

    The given numbers stay, and the computed ones are empty boxes. The same call without `blank` draws the key.
    """
    w_xh = mg.tensor(0.5, requires_grad=True)
    w_hh = mg.tensor(0.8, requires_grad=True)
    h = mg.tensor(0.0)
    for x in mg.tensor([1.0, 0.0, 1.0]):
        h = mg.tanh(w_xh * x + w_hh * h)
    return mg.draw(0.5 * (h - 1) ** 2, jacobians=True, blank="both", title="Input weight 0.5, recurrent weight 0.8")


@entry
def rnn() -> mg.Drawing:
    """The RNN cell

    Concatenation, a weighted sum, and tanh.
    """
    output, _ = nn.RNN(3, 4)(mg.randn(3, 1, 3))
    return mg.draw(output[-1].square().sum(), detail="gate")


@entry
def lstm() -> mg.Drawing:
    """The LSTM cell

    The halo around an arrow is the gradient that flows back along it. Most of it takes the cell path, at the top.
    """
    output, _ = nn.LSTM(3, 4)(mg.randn(2, 1, 3))
    return mg.draw(output[-1].square().sum(), detail="gate")


@entry
def gru() -> mg.Drawing:
    """The GRU cell, as textbooks write it

    The reset gate acts before the candidate's weights.
    """
    output, _ = nn.GRU(3, 4, reset_after=False)(mg.randn(2, 1, 3))
    return mg.draw(output[-1].square().sum(), detail="gate")


@entry
def gru_pytorch() -> mg.Drawing:
    """The GRU cell, as PyTorch computes it

    The reset gate acts after them.
    """
    output, _ = nn.GRU(3, 4)(mg.randn(2, 1, 3))
    return mg.draw(output[-1].square().sum(), detail="gate")


@entry
def lstm_ops() -> mg.Drawing:
    """Every op of an LSTM

    One step, with its own copy of the shared W and b, and the states that it hands on.
    """
    output, _ = nn.LSTM(3, 4)(mg.randn(1, 1, 3), (mg.randn(1, 1, 4), mg.randn(1, 1, 4)))
    return mg.draw(output.square().sum(), detail="op")


@entry
def many_to_one() -> mg.Drawing:
    """Many to one

    One answer, from the last state. `labels` names the steps.
    """
    words = ["the", "plot", "was", "not", "dull"]
    embedding, gru, head = nn.Embedding(5, 8), nn.GRU(8, 16), nn.Linear(16, 2)
    _, h_n = gru(embedding(mg.arange(5)[:, None]))
    return mg.draw(F.cross_entropy(head(h_n[-1]), mg.tensor([1])), labels=words)


@entry
def many_to_many() -> mg.Drawing:
    """Many to many

    The embedding, the output layer and the loss each ran once, on the whole sequence. Each step shows its part.
    """
    text = mg.tensor([0, 1, 2, 3, 4, 5, 6])[:, None]
    embedding, lstm, head = nn.Embedding(7, 8), nn.LSTM(8, 16), nn.Linear(16, 7)
    output, _ = lstm(embedding(text[:-1]))
    loss = F.cross_entropy(head(output).flatten(0, 1), text[1:].flatten())
    return mg.draw(loss, labels=["m → a", "a → c", "c → h", "h → i", "i → n", "n → e"])


@entry
def tagging() -> mg.Drawing:
    """A tag for each word

    `labels` names the inputs, and `outputs` names the predictions.
    """
    embedding, gru, head = nn.Embedding(9, 8), nn.GRU(8, 16), nn.Linear(16, 3)
    output, _ = gru(embedding(mg.tensor([4, 1, 7, 2])))
    loss = F.cross_entropy(head(output), mg.tensor([1, 0, 0, 2]))
    return mg.draw(loss, labels=["Mina", "lives", "in", "Busan"], outputs=["PER", "O", "O", "LOC"])


@entry
@no_type_check
def one_to_many() -> mg.Drawing:
    """One to many

    A condition sets the initial state, and each word that the network picks is its next input: the dashed arrow.
    """
    start, embedding, cell, head = nn.Linear(6, 16), nn.Embedding(9, 8), nn.GRUCell(8, 16), nn.Linear(16, 9)
    h, word, loss = mg.tanh(start(mg.randn(1, 6).named("condition"))), mg.tensor([0]), 0
    for target in mg.tensor([[3], [5], [2], [1]]):
        h = cell(embedding(word), h)
        scores = head(h)
        loss += F.cross_entropy(scores, target)
        word = scores.argmax(dim=-1)
    return mg.draw(loss)


@entry
@no_type_check
def encoder_decoder() -> mg.Drawing:
    """An encoder and a decoder

    All of the encoder's gradient comes through its last state.
    """

    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.source, self.target = nn.Embedding(9, 8), nn.Embedding(9, 8)
            self.encoder, self.decoder, self.head = nn.GRU(8, 16), nn.GRU(8, 16), nn.Linear(16, 9)

        def forward(self, source, target):
            _, h = self.encoder(self.source(source))
            return self.head(self.decoder(self.target(target), h)[0])

    source, target = mg.tensor([[4], [5], [6]]), mg.tensor([[0], [7], [3], [1]])
    loss = F.cross_entropy(Translator()(source, target[:-1]).flatten(0, 1), target[1:].flatten())
    return mg.draw(loss, labels=["I", "am", "cold", "<bos>", "j'ai", "froid"], steps=range(6))


@entry
def attention() -> mg.Drawing:
    """Attention

    Every decoder step reads all the encoder's states, so each of those has a short path to every loss.
    """
    encoder, decoder, head = nn.GRU(8, 16), nn.GRU(8, 16), nn.Linear(32, 9)
    states, h = encoder(mg.randn(3, 8))
    output, _ = decoder(mg.randn(3, 8), h)
    context = F.softmax(output @ states.T, dim=-1) @ states
    loss = F.cross_entropy(head(mg.cat([output, context], dim=-1)), mg.tensor([7, 8, 1]))
    return mg.draw(loss, steps=range(6))


@entry
@no_type_check
def attention_by_hand() -> mg.Drawing:
    """A decoder with additive attention

    Each step scores the encoder's states against its own, and reads their weighted sum.
    """
    encoder, decoder = nn.GRU(3, 4), nn.GRU(4, 4)
    query, key, score = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1)
    (memory, s), loss = encoder(mg.randn(3, 3)), 0
    for target in mg.tensor([[2], [0], [1]]):
        alpha = score(mg.tanh(query(s) + key(memory))).softmax(0)
        output, s = decoder(alpha.T @ memory, s)
        loss += F.cross_entropy(output, target)
    return mg.draw(loss, steps=range(6))


@entry
def stacked() -> mg.Drawing:
    """Stacked layers

    Layers go upward.
    """
    output, _ = nn.LSTM(3, 8, num_layers=2)(mg.randn(5, 1, 3))
    return mg.draw(output[-1].square().sum())


@entry
def bidirectional() -> mg.Drawing:
    """Two directions

    The loss is at step 3. Its gradient goes left in one row and right in the other.
    """
    output, _ = nn.GRU(3, 8, bidirectional=True)(mg.randn(5, 1, 3))
    return mg.draw([output[2].square().sum(), output])


@entry
@no_type_check
def bidirectional_by_hand() -> mg.Drawing:
    """Two directions, written by hand

    A loop that reads backwards gets a row that points left, and each step stands over its input.
    """
    ahead, back, head, x = nn.RNNCell(3, 4), nn.RNNCell(3, 4), nn.Linear(8, 2), mg.randn(4, 3).unbind()
    h, g, hs, gs = None, None, [], []
    for t in range(4):
        h = ahead(x[t], h)
        hs.append(h)
    for t in reversed(range(4)):
        g = back(x[t], g)
        gs.insert(0, g)
    scores = head(mg.cat([mg.stack(hs), mg.stack(gs)], dim=-1))
    return mg.draw(F.cross_entropy(scores, mg.tensor([0, 1, 1, 0])))


@entry
def truncated() -> mg.Drawing:
    """Truncated BPTT

    The state crosses `detach()` and the gradient does not. Passing the outputs too joins the pieces.
    """
    rnn, h, outputs = nn.RNN(3, 8), None, []
    for piece in mg.randn(6, 1, 3).split(3):
        output, h = rnn(piece, h)
        h = h.detach()
        outputs.append(output)
    return mg.draw([output[-1].square().sum(), *outputs])


@entry
def vanishing() -> mg.Drawing:
    """A vanishing gradient

    A long sequence folds. The strip still has every step.
    """
    output, _ = nn.RNN(3, 16)(mg.randn(50, 1, 3))
    return mg.draw(output[-1].square().sum(), title="Vanishing: a new RNN, with a loss at step 50")


@entry
def exploding() -> mg.Drawing:
    """An exploding gradient

    The same network, with large recurrent weights.
    """
    rnn = nn.RNN(3, 64)
    nn.init.normal_(rnn.weight_hh_l0, std=0.5)
    output, _ = rnn(mg.randn(50, 1, 3))
    return mg.draw(output[-1].square().sum(), title="Exploding: recurrent weights that are too large")


@entry
@no_type_check
def own_cell() -> mg.Drawing:
    """A cell of your own

    A minimal gated unit, laid out automatically, with its state as a straight line.
    """

    class MinimalGatedUnit(nn.Module):
        def __init__(self, input_size, hidden_size):
            super().__init__()
            self.gate = nn.Linear(input_size + hidden_size, hidden_size)
            self.candidate = nn.Linear(input_size + hidden_size, hidden_size)

        def forward(self, x, h):
            f = mg.sigmoid(self.gate(mg.concat([x, h], dim=-1)))
            g = mg.tanh(self.candidate(mg.concat([x, f * h], dim=-1)))
            return (1 - f) * h + f * g

    output, _ = nn.Recurrent(MinimalGatedUnit, 3, 4)(mg.randn(2, 1, 3))
    return mg.draw(output[-1].square().sum(), detail="gate")


@entry
@no_type_check
def plain_loop() -> mg.Drawing:
    """A plain loop

    No module and no annotation: the steps are found from the graph.
    """
    U, W, V = (mg.randn(4, 4, requires_grad=True) for _ in range(3))
    h, loss = mg.zeros(4), 0
    for x, y in zip(mg.randn(5, 4), mg.randn(5, 4), strict=True):
        h = mg.tanh(U @ x + W @ h)
        loss += (V @ h - y).square().sum()
    return mg.draw(loss)


@entry
def expression() -> mg.Drawing:
    """A graph with no time in it

    One neuron and its squared error.
    """
    w, b = mg.tensor(0.5, requires_grad=True, name="w"), mg.tensor(-0.3, requires_grad=True, name="b")
    y = mg.tanh(w * mg.tensor(2.0, name="x") + b).named("y")
    return mg.draw((y - 1) ** 2)


def drawn(name: str) -> mg.Drawing:
    mg.manual_seed(0)
    return ENTRIES[name]()


def section(name: str, suffix: str) -> str:
    function = ENTRIES[name]
    title, text = inspect.cleandoc(function.__doc__ or "").split("\n\n")
    after_docstring = inspect.getsource(function).split('"""\n')[-1]
    body = textwrap.dedent(after_docstring).strip()
    code = body.replace("\nreturn mg.draw", "\npicture = mg.draw")
    return f"## {title}\n\n{text}\n\n![{title}](pictures/{name}.{suffix})\n\n```python\n{code}\n```\n"


def page(suffix: str = "svg") -> str:
    introduction = (
        "# Gallery\n\n"
        "Every picture is the unedited output of the code below it. `python tools/gallery.py` redraws them, and\n"
        "[drawing.md](drawing.md) says how to read them.\n\n"
        "```python\nimport minigrad as mg\nimport minigrad.nn.functional as F\nfrom minigrad import nn\n```\n"
    )
    sections = [section(name, suffix) for name in ENTRIES]
    return "\n".join([introduction, *sections])


def screenshot(path: Path) -> None:
    """The page that steps through the scalar RNN, halfway back. It needs Playwright and Chromium."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.set_viewport_size({"width": 1200, "height": 760})
        page.set_content(drawn("scalar-rnn").page().html)
        page.wait_for_selector("#stage .node")
        page.select_option("#pass", "backward")
        page.locator(".tick").nth(1).click()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("ArrowRight")
        page.screenshot(path=path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[1] / "docs")
    parser.add_argument("--format", choices=["svg", "png"], default="svg")
    parser.add_argument("--screenshot", action="store_true", help="also retake pictures/page.png")
    args = parser.parse_args()
    pictures = args.out / "pictures"
    pictures.mkdir(parents=True, exist_ok=True)
    for name in ENTRIES:
        path = drawn(name).save(pictures / f"{name}.{args.format}")
        print(path)
    (args.out / "gallery.md").write_text(page(args.format), encoding="utf-8")
    if args.screenshot:
        screenshot(pictures / "page.png")


if __name__ == "__main__":
    main()
