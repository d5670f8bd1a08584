# %% [markdown]
# # 8. Many to one: the sentiment of a review
#
# The network reads a whole review and gives one answer, from its last state:
#
# $$h_t = \mathrm{GRU}(E[x_t], h_{t-1}), \qquad p(\text{positive}) = \sigma(w \cdot h_T + b)$$
#
# Reviews differ in length, so each row of a batch has its own $T$. That is the lesson here.
#
# **Data.** By default, a generated practice set. `--data FILE` takes a table with the columns `text` and `label`
# (0 or 1), or either of these as it comes:
# - the Naver sentiment movie corpus (NSMC; Lucy Park, CC0, github.com/e9t/nsmc):
#   `--data ratings_train.txt --test ratings_test.txt`
# - Sentiment Labelled Sentences (Kotzias, Denil, de Freitas and Smyth 2015; doi 10.24432/C57604).
#
# In a notebook, set `args.data` after the first cell.

# %%
import math
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from helpers import practice
from helpers.lesson import count, show, start
from helpers.readers import read_reviews
from helpers.tokens import Vocabulary, pad, tokenize
from helpers.training import batches, chunks, fit, hold_out, quick_sample

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

args = start(
    "08_sentiment",
    data=(Path, "a table of reviews, with the columns text and label"),
    test=(Path, "a second table to test on (otherwise a fifth of the first is held out)"),
    columns=(str, "those of the text and the label, by name or number, as in 1,2"),
    epochs=(count, "passes over the training set (3)"),
)

# %% [markdown]
# English is cut into words, and Korean into syllables. The vocabulary comes from the training set alone.

# %%
if args.data:
    reviews = read_reviews(args.data, args.encoding, args.columns)
else:
    reviews = practice.reviews(1500 if args.quick else 8000)
if args.test:
    train, held_out = reviews, read_reviews(args.test, args.encoding, args.columns)
else:
    train, held_out = hold_out(reviews, key=lambda review: review[0])
if args.quick and args.data:
    train = quick_sample(train, 10_000, size=lambda review: len(tokenize(review[0])))
    held_out = quick_sample(held_out, 10_000, size=lambda review: len(tokenize(review[0])))
vocabulary = Vocabulary((tokenize(text) for text, _ in train), min_count=2)
print(f"{len(train):,} reviews to train on, {len(held_out):,} held out, {len(vocabulary):,} tokens")


def encode(text):
    return vocabulary.encode(tokenize(text))


def accuracy(says_positive):
    return np.mean([answer == label for answer, (_, label) in zip(says_positive, held_out, strict=True)])


# %% [markdown]
# ## Baselines
#
# Always giving the commoner answer is the floor. Naive Bayes is the one to beat: it adds up a vote from each token,
# $\log p(\text{token} \mid \text{positive}) - \log p(\text{token} \mid \text{negative})$, and so it is blind to order.

# %%
counts, reviews_with = np.ones((2, len(vocabulary))), Counter(label for _, label in train)
for text, label in train:
    np.add.at(counts[label], encode(text), 1)
negative, positive = np.log(counts / counts.sum(axis=1, keepdims=True))
votes, prior = positive - negative, math.log((reviews_with[1] + 1) / (reviews_with[0] + 1))

scores = {
    "commoner answer": accuracy(prior > 0 for _ in held_out),
    "naive Bayes": accuracy(prior + votes[encode(text)].sum() > 0 for text, _ in held_out),
}

# %% [markdown]
# ## Ragged batches
#
# A batch is a rectangle, so short reviews are filled up with `<pad>`. With `lengths=`, each row's state stops changing
# at that row's own end, and `h_n` is the state there. (PyTorch's `pack_padded_sequence` does the same, and works here.)


# %%
class Classifier(nn.Module):
    def __init__(self, layer=nn.GRU):
        super().__init__()
        self.embedding = nn.Embedding(len(vocabulary), 64)
        nn.init.normal_(self.embedding.weight, std=0.1)  # small, so that a rare token starts as a quiet one
        self.dropout = nn.Dropout(0.3)
        self.layer = layer(64, 64)
        self.head = nn.Linear(64, 1)

    def forward(self, rows, use_lengths=True):
        x = self.dropout(self.embedding(pad(rows)))  # (longest, batch, 64)
        _, state = self.layer(x, lengths=[len(row) for row in rows] if use_lengths else None)
        h_n = state[0] if isinstance(self.layer, nn.LSTM) else state  # an LSTM's state is (h_n, c_n)
        return self.head(h_n[-1]).squeeze(1)  # one logit per review


def loss_of(model, batch):
    rows, labels = zip(*batch, strict=True)
    return F.binary_cross_entropy_with_logits(model(rows), mg.tensor(labels).float())


@mg.no_grad()
def held_out_logits(model):
    return mg.cat([model([encode(text) for text, _ in batch]) for batch in chunks(held_out, 128)])


RATE = 0.01 if args.quick else 0.003
examples = [(encode(text), label) for text, label in train]
mg.manual_seed(args.seed)
schedule = batches(examples, 32, args.epochs or (6 if args.quick else 3), length=lambda example: len(example[0]))
model = fit(Classifier(), loss_of, schedule, lr=RATE)

logits = held_out_logits(model)
scores["GRU"] = accuracy((logits > 0).tolist())
for name, score in scores.items():
    print(f"{name:>16}: held-out accuracy {score:.1%}")
for (text, label), p in zip(held_out[:4], logits[:4].sigmoid().tolist(), strict=True):
    print(f"p(positive) = {p:.2f}, label {label}: {text}")

# %% [markdown]
# ## What the padding would do
#
# A review's score must not depend on its neighbours in the batch. Put the shortest review beside the longest: with
# lengths its logit is unchanged, and without them the GRU reads on through the padding.

# %%
rows = sorted((row for row, _ in examples), key=len)
with mg.no_grad():
    alone = model([rows[0]])[0].item()
    with_lengths = model([rows[0], rows[-1]])[0].item()
    without_lengths = model([rows[0], rows[-1]], use_lengths=False)[0].item()
print(f"logit alone {alone:.4f}, padded with lengths {with_lengths:.4f}, padded without {without_lengths:.4f}")

# %% [markdown]
# ## The graph
#
# There is one loss, at the end. All that the first token learns has come back through every step after it.

# %%
text, label = min(held_out, key=lambda review: abs(len(encode(review[0])) - 6))
tokens = [token.strip() for token in tokenize(text)]
show(mg.draw(loss_of(model, [(encode(text), label)]), detail="cell", labels=tokens), "graph", args)

# %% [markdown]
# Only the last column has a head and a loss. Follow the coloured arrows from there to the left, and down into each
# embedding: that is how a token's vector learns. On the practice set every ∇ is tiny, because the model is already sure
# and right. So compare the steps with each other: the first still gets a fair part of what the last does.
#
# ## What does it remember?
#
# Train a plain RNN and an LSTM on the same batches, and give both a long review. We colour each token by the gradient
# of the logit at its embedding: how much a small nudge to that token would move the answer.

# %%
mg.manual_seed(args.seed)
rivals = {}
for name, layer, rate in (("RNN", nn.RNN, 0.003), ("LSTM", nn.LSTM, RATE)):  # a plain RNN is unstable at a higher rate
    rivals[name] = fit(Classifier(layer), loss_of, schedule, lr=rate, title=name)
    scores[name] = accuracy((held_out_logits(rivals[name]) > 0).tolist())
    print(f"{name}: held-out accuracy {scores[name]:.1%}")

# %%
review, _ = min(held_out, key=lambda review: abs(len(encode(review[0])) - 32))
words = tokenize(review)
figure, panels = plt.subplots(2, figsize=(9, 3.2))
for axes, (name, rival) in zip(panels, rivals.items(), strict=True):
    logit = rival([encode(review)])[0]
    mg.unroll(logit).plot("text", labels=words, ax=axes)
    axes.set_title(f"{name}: p(positive) = {logit.sigmoid():.2f}, and what that depends on")
show(figure, "memory", args)

# %% [markdown]
# Darker is more, on a log scale. On the practice set both models are right, and both fade towards the opening, which
# they do not need: the clause after "but" decides. Which of them fades sooner changes with `--seed`. These reviews are
# too short to need gates, and an LSTM that *can* remember may as well learn to forget.
#
# Do not read the colour as importance. The closing words are dark although they say nothing, and the deciding "not" is
# paler, although the answer flips without it. A gradient measures a small nudge, and a state that has made up its mind
# shrugs those off.
#
# Now colour the same review by a *value*: that of the LSTM's unit to which the head gives the largest weight.

# %%
lstm = rivals["LSTM"]
unit = lstm.head.weight.argmax().item()
show(mg.unroll(lstm([encode(review)])[0]).plot("text", "h", unit=unit, labels=words), "unit", args)

# %% [markdown]
# Red speaks for a positive review, and blue for a negative one. In the default run the unit turns red at "not so awful"
# and blue at "not really lovely", against the plain sense of both adjectives, and it ends blue. In between it wanders.
# Only the last state is ever scored, so until then the verdict is free to move among the 64 units.
#
# ## Things to try
#
# 1. Score sentences of your own: `model([encode("the plot was not dull.")]).sigmoid()`. Find one that fools it.
# 2. Score the held-out reviews with `use_lengths=False`. How much accuracy is lost? Now train that way too. What must
#    the GRU learn to do with `<pad>`, to win it back?
# 3. Use the mean of the outputs in place of the last state. Outputs past a row's end are 0, so divide by its length.
# 4. Measure importance directly. Leave out each token of the long review in turn:
#    `row = encode(review); lstm([row[:t] + row[t + 1 :] for t in range(len(row))]).sigmoid()`. Which tokens change the
#    answer? Are they the darkest?
