# %% [markdown]
# # 11. Translation: an encoder, a decoder, and attention
#
# A translation has another length and another word order than its source, so the two cannot share time steps. One
# network, the **encoder**, reads the source into its last state. A second, the **decoder**, starts from that state and
# writes as in tutorial 10. The whole sentence has to pass through one vector. **Attention** removes that bottleneck.
#
# **Data.** By default, a generated practice set. `--data FILE` takes a sentence and its translation on each line, with
# a tab between them, or a table with the columns `source` and `target`.
# The first is the layout of the Tatoeba pairs at manythings.org/anki (by the contributors to
# tatoeba.org; CC BY 2.0). The files are sorted by length, and the first 20,000 lines are a good start.
# In a notebook, set `args.data` after the first cell.

# %%
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

import matplotlib.pyplot as plt
from helpers import practice
from helpers.lesson import count, show, start
from helpers.readers import read_pairs
from helpers.tokens import BOS, EOS, PAD, Vocabulary, pad, tokenize
from helpers.training import batches, chunks, fit, hold_out, quick_sample
from sacrebleu.metrics import CHRF

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

args = start(
    "11_translation",
    data=(Path, "a table of sentences and their translations"),
    columns=(str, "those of the source and the target, by name or number, as in 1,2"),
    epochs=(count, "passes over the training set (8)"),
)

# %% [markdown]
# One sentence often has several translations. All of them go to the same side of the split, or the model would be
# tested on sentences that it has trained on.

# %%
if args.data:
    pairs = read_pairs(args.data, args.encoding, args.columns)
else:
    pairs = practice.translations(1500 if args.quick else 3000)
if args.quick and args.data:
    pairs = quick_sample(pairs, 8000, size=lambda pair: max(10, len(tokenize(pair[1]))))
train, held_out = hold_out(pairs, share=0.1, key=lambda pair: tuple(tokenize(pair[0])))
references = defaultdict(list)
for source, target in held_out:
    references[source].append(target)

source_words = Vocabulary((tokenize(source) for source, _ in train), min_count=2)
target_words = Vocabulary((tokenize(target) for _, target in train), min_count=2)
print(f"{len(train):,} pairs to train on, {len(references):,} sentences held out")

# %% [markdown]
# ## The model
#
# Write $e_s$ for the encoder's state at source word $s$, and $h_t$ for the decoder's. With attention, the decoder
# compares $h_t$ with every $e_s$, turns the scores into weights, and takes the weighted mean as its *context*:
#
# $$a_{ts} = \mathrm{softmax}_s(h_t \cdot e_s / \sqrt{d}), \qquad c_t = \sum_s a_{ts}\, e_s, \qquad
# p(y_t) = \mathrm{softmax}(W \tanh(W_c [h_t ; c_t]))$$
#
# Without attention, $c_t$ is always the encoder's last state. All else is the same, even the number of parameters.
# The encoder reads in both directions, so each $e_s$ knows the words on either side of it.

# %%
SIZE = 48 if args.quick else 128


class Translator(nn.Module):
    def __init__(self, attends):
        super().__init__()
        self.attends = attends
        self.source, self.target = nn.Embedding(len(source_words), SIZE), nn.Embedding(len(target_words), SIZE)
        self.encoder = nn.GRU(SIZE, SIZE // 2, bidirectional=True)
        self.decoder = nn.GRU(SIZE, SIZE)
        self.combine, self.head = nn.Linear(2 * SIZE, SIZE), nn.Linear(SIZE, len(target_words))
        self.dropout = nn.Dropout(0.2)

    def encode(self, sources):
        """What the decoder may look at, and its initial state."""
        words = pad(sources)
        states, h_n = self.encoder(self.dropout(self.source(words)), lengths=[len(source) for source in sources])
        last = mg.cat([h_n[0], h_n[1]], dim=-1).unsqueeze(0)  # (1, batch, SIZE)
        return (states.transpose(0, 1), (words == PAD).T.unsqueeze(1), last), last

    def decode(self, previous, h, memory):
        """Features for each next word, the new state, and the attention weights (batch, target, source)."""
        states, is_padding, last = memory
        output, h = self.decoder(self.dropout(self.target(previous)), h)
        if self.attends:
            scores = output.transpose(0, 1) @ states.transpose(1, 2) / SIZE**0.5
            weights = F.softmax(scores.masked_fill(is_padding, -1e9), dim=-1).named("attention")
            context = (weights @ states).transpose(0, 1)
        else:
            weights, context = None, last.expand(*output.shape)
        return self.dropout(mg.tanh(self.combine(mg.cat([output, context], dim=-1)))), h, weights


def loss_of(model, batch):
    sources, targets = zip(*batch, strict=True)
    words = pad([[BOS, *target, EOS] for target in targets])
    memory, h = model.encode(sources)
    features, _, _ = model.decode(words[:-1], h, memory)
    return F.cross_entropy(model.head(features).flatten(0, 1), words[1:].flatten(), ignore_index=PAD)


@mg.no_grad()
def translate(model, sentences):
    sources = [source_words.encode(tokenize(sentence)) for sentence in sentences]
    memory, h = model.encode(sources)
    words = mg.full((1, len(sources)), BOS)
    while len(words) < 10 + 3 * max(map(len, sources)) and not (words == EOS).any(dim=0).all():
        features, h, _ = model.decode(words[-1:], h, memory)
        words = mg.cat([words, model.head(features).argmax(dim=-1)])
    return [target_words.decode(row) for row in words[1:].T.tolist()]


# %% [markdown]
# ## Training and scoring
#
# chrF counts the runs of up to six characters that a translation shares with a reference, on a scale from 0 to 100. We
# take it from the sacreBLEU library and ignore letter case. The baseline copies the source, untranslated.


# %%
def chrf(translations):
    return CHRF(lowercase=True).corpus_score(translations, list(zip_longest(*references.values()))).score


examples = [(source_words.encode(tokenize(source)), target_words.encode(tokenize(target))) for source, target in train]
sentences = list(references)
mg.manual_seed(args.seed)
models, translations = {}, {"copy the source": sentences}
for name, attends in (("no attention", False), ("attention", True)):
    schedule = batches(examples, 32 if args.quick else 64, args.epochs or 8, length=lambda pair: len(pair[1]))
    models[name] = fit(Translator(attends), loss_of, schedule, lr=0.01 if args.quick else 0.005, title=name)
    translations[name] = [text for batch in chunks(sentences, 128) for text in translate(models[name], batch)]

scores = {name: chrf(texts) for name, texts in translations.items()}
for name, score in scores.items():
    print(f"{name:>15}: held-out chrF {score:.1f}")

longest = max(range(len(sentences)), key=lambda i: len(tokenize(sentences[i])))
for i in (len(sentences) // 2, longest):
    print(f"\n{'source':>15}: {sentences[i]}\n{'reference':>15}: {references[sentences[i]][0]}")
    for name in models:
        print(f"{name:>15}: {translations[name][i]}")

# %% [markdown]
# ## Where the decoder looks
#
# Each row of the heat map is one written word, and shows its weights $a_{ts}$ over the source. Nobody told the model
# which word translates which.

# %%
model = models["attention"]
source, target = tokenize(sentences[longest]), tokenize(translations["attention"][longest])
memory, h = model.encode([source_words.encode(source)])
_, _, weights = model.decode(pad([[BOS, *target_words.encode(target)]]), h, memory)
attention = weights[0].detach().numpy()

figure, axes = plt.subplots(figsize=(5.5, 5))
figure.colorbar(axes.imshow(attention, cmap="Blues", vmin=0, vmax=1), label="attention weight", shrink=0.7)
axes.set_xticks(range(len(source)), source, rotation=60, ha="right", rotation_mode="anchor")
axes.set_yticks(range(len(target) + 1), [*target, "<eos>"])
axes.set(xlabel="source", ylabel="translation")
show(figure, "attention", args)

# %% [markdown]
# Each row adds up to 1. Where the two languages keep the same order, the dark squares run down the diagonal. On the
# practice set they leave it in pairs: French puts the colour after its noun, so the decoder looks one word ahead for
# the animal, and then back for the colour. A pale, wide row is a word that draws on no single place in the source.
#
# ## The two graphs
#
# Both show one training pair, cut to three words a side. The encoder's two directions are on the left, and the decoder
# is on the right.

# %%
example = tuple(side[:3] for side in examples[0])
labels = [source_words.tokens[i] for i in example[0]] + [target_words.tokens[i] for i in (BOS, *example[1])]
for name, model in models.items():
    drawing = mg.draw(loss_of(model, [example]), labels=[label.strip() for label in labels], title=name)
    show(drawing, "graph_" + name.replace(" ", "_"), args)

# %% [markdown]
# Without attention, all gradient reaches the encoder through one box, `h₀ concat`. It joins the last state of each
# direction, so a word in the middle is reached only through its neighbours.
#
# With attention there is a second way in, through `all steps`: every source word has a short path of its own to every
# loss. The three numbers in an `attention` box are that step's weights, like one row of the heat map.
#
# In both, the last loss is by far the largest. That comes from our cut, which asks for `<eos>` in mid-sentence.

# %% [markdown]
# ## Things to try
#
# 1. Score the short and the long held-out sentences apart. Where does attention earn its gain?
# 2. Shrink `SIZE` to 16. Which of the two models suffers more, and why?
# 3. Leave out the `masked_fill`, and decode the shortest sentence in one batch with the longest. How much of its
#    attention now falls on padding?
