# %% [markdown]
# # 10. One to many: a sentence from a condition
#
# The input is a single vector $c$ that says, for instance, *winter, rainy, cold, windy*. The output is a sentence. The
# condition enters once, as the initial state, and the network must carry it until every part has been said:
#
# $$h_0 = \tanh(W_c\, c + b_c), \qquad h_t = \mathrm{GRU}(E[y_{t-1}], h_{t-1}), \qquad
# p(y_t) = \mathrm{softmax}(W h_t + b)$$
#
# The first input $y_0$ is `<bos>`, "begin of sentence". The network ends the sentence itself, by writing `<eos>`.
#
# **Data.** By default, Seattle's real weather (NOAA, through `vega_datasets`) in generated practice sentences.
# `--data FILE` takes a table with the columns `mr`, as in `sky[rainy], wind[calm]`, and `ref`, the sentence. That is
# the layout of the E2E restaurant descriptions (Novikova, Dušek and Rieser 2017; CC BY-SA 4.0;
# github.com/tuetschek/e2e-dataset). In a notebook, set `args.data` after the first cell.

# %%
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from helpers import practice
from helpers.lesson import count, show, start
from helpers.readers import read_descriptions
from helpers.tokens import BOS, EOS, PAD, Vocabulary, pad, tokenize
from helpers.training import batches, fit, hold_out, quick_sample

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

args = start(
    "10_weather_sentences",
    data=(Path, "a table with the columns mr and ref"),
    columns=(str, "those of the condition and the sentence, by name or number, as in 1,2"),
    epochs=(count, "passes over the training set (20)"),
)

# %% [markdown]
# We hold out whole *conditions*. The network is tested on combinations that it has never met, so it cannot get by on
# remembering sentences. The vector $c$ has one place for each fact, such as `sky = rainy`, with 1 where the fact holds.

# %%
rows = read_descriptions(args.data, args.encoding, args.columns) if args.data else practice.weather_reports()
if args.quick and args.data:
    rows = quick_sample(rows, 15_000, size=lambda row: len(tokenize(row[1])))
train, held_out = hold_out(rows, key=lambda row: frozenset(row[0].items()))
conditions = list({frozenset(condition.items()): condition for condition, _ in held_out}.values())
facts = sorted({fact for condition, _ in train for fact in condition.items()})
vocabulary = Vocabulary(tokenize(sentence) for _, sentence in train)
print(f"{len(train):,} sentences to train on, {len(conditions)} conditions held out, {len(facts)} facts")


def vectors(conditions):
    return mg.tensor([[float(condition.get(slot) == value) for slot, value in facts] for condition in conditions])


# %% [markdown]
# ## Teacher forcing
#
# In training, the input at each step is the *right* previous word, whatever the network would have said. All inputs are
# then known beforehand, and one call runs the whole sentence: `<bos> a rainy day` → `a rainy day <eos>`.


# %%
class Writer(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.condition = nn.Linear(len(facts), hidden)
        self.embedding = nn.Embedding(len(vocabulary), 32)
        self.gru = nn.GRU(32, hidden)
        self.head = nn.Linear(hidden, len(vocabulary))

    def initial_state(self, conditions):
        return mg.tanh(self.condition(vectors(conditions).named("condition"))).unsqueeze(0)  # (1, batch, hidden)

    def forward(self, previous, h):
        output, h = self.gru(self.embedding(previous), h)
        return self.head(output), h


def loss_of(model, batch):
    conditions, sentences = zip(*batch, strict=True)
    words = pad([[BOS, *sentence, EOS] for sentence in sentences])
    scores, _ = model(words[:-1], model.initial_state(conditions))
    return F.cross_entropy(scores.flatten(0, 1), words[1:].flatten(), ignore_index=PAD)


examples = [(condition, vocabulary.encode(tokenize(sentence))) for condition, sentence in train]
mg.manual_seed(args.seed)
schedule = batches(examples, 32, args.epochs or (12 if args.quick else 20), length=lambda example: len(example[1]))
model = fit(Writer(64 if args.quick else 128), loss_of, schedule, lr=0.01)

condition, sentence = min(examples, key=lambda example: len(example[1]))
labels = [vocabulary.tokens[number].strip() for number in (BOS, *sentence)]
show(mg.draw(loss_of(model, [(condition, sentence)]), detail="cell", labels=labels, steps=slice(None)), "graph", args)

# %% [markdown]
# The graph shows the shortest training sentence. Under each step is the word that goes in, and at its top is the loss
# for the word that should come next. The condition stands at the far left, and touches only $h_0$. All that its layer
# learns comes through the one arrow from $h_1$, which carries the gradient of every later word too.
#
# On the practice set nearly all the loss is at step 1. The same weather is told in several ways, and nothing says
# which is coming, so no training can remove that loss. Once the first word is given, the rest follows.

# %% [markdown]
# ## Writing
#
# Now there is no teacher. The network's likeliest word becomes its next input, until every row has written `<eos>`.


# %%
@mg.no_grad()
def write(model, conditions, limit=80):
    h, words = model.initial_state(conditions), mg.full((1, len(conditions)), BOS)
    while len(words) <= limit and not (words == EOS).any(dim=0).all():
        scores, h = model(words[-1:], h)
        words = mg.cat([words, scores.argmax(dim=-1)])
    return [vocabulary.decode(row) for row in words[1:].T.tolist()]


written = write(model, conditions)
for condition, sentence in zip(conditions[:4], written, strict=False):
    print(f"{', '.join(condition.values())}\n    {sentence}")

# %% [markdown]
# ## Is it true?
#
# A fluent sentence can still be wrong. A sentence states a slot rightly if it holds that slot's value and no rival
# value. Matching words is only fair for slots that writers spell out (nobody writes "family-friendly: no"), so we check
# those that pass in at least 80% of the training sentences. The baseline always says the commonest training sentence,
# and the held-out set's own sentences show what this check gives to a good writer.

# %%
values_of = defaultdict(set)
for slot, value in facts:
    values_of[slot].add(value)


def states(sentence, slot, value):
    said = {v for v in values_of[slot] | {value} if re.search(rf"(?<![a-z]){re.escape(v)}(?![a-z])", sentence.lower())}
    return value in said and all(other in value for other in said)


checked = [
    slot
    for slot in values_of
    if np.mean([states(sentence, slot, condition[slot]) for condition, sentence in train if slot in condition]) >= 0.8
]


def truthfulness(rows):
    """The share of facts that are stated rightly, and the share of sentences with all their facts right."""
    verdicts = [[states(text, slot, given[slot]) for slot in checked if slot in given] for given, text in rows]
    return np.mean([verdict for row in verdicts for verdict in row]), np.mean([all(row) for row in verdicts])


if not any(slot in condition for slot in checked for condition in conditions):
    raise SystemExit("The sentences do not spell out the values of any slot, so matching words cannot check them.")
commonest = Counter(sentence for _, sentence in train).most_common(1)[0][0]
scores = {
    "one fixed sentence": truthfulness((condition, commonest) for condition in conditions),
    "GRU": truthfulness(zip(conditions, written, strict=True)),
    "the set's sentences": truthfulness(held_out),
}
print(f"checked: {', '.join(checked)}")
for name, (of_facts, of_sentences) in scores.items():
    print(f"{name:>19}: {of_facts:6.1%} of held-out facts right, {of_sentences:6.1%} of sentences wholly right")

# %% [markdown]
# ## Things to try
#
# 1. Ask for weather that Seattle never had:
#    `write(model, [{"season": "summer", "sky": "snowy", "temperature": "hot", "wind": "calm"}])`.
# 2. Draw each word with `mg.multinomial`, as in tutorial 7. What do you gain in variety, and lose in truth?
# 3. Give the condition to *every* step, joined to the embedding. Do the facts at the end of a sentence improve?
