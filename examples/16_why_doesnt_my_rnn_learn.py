# %% [markdown]
# # 16. Why doesn't my RNN learn?
#
# Read this after tutorial 5, or when a model of yours will not learn. The worst mistakes raise no error: the shapes
# fit, the training runs, and the loss often falls. We make ten of them. Each time, `mg.diagnose(loss, optimizer)` finds
# the mistake in the graph and gives its line. Then we fix it, and train again.
#
# **Data.** All of it is generated. The text is four words in random order, as in `mom wow wow bob`.

# %%
from helpers.lesson import count, show, start

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim

args = start("16_why_doesnt_my_rnn_learn", updates=(count, "of each training (150)"))
UPDATES = args.updates or (60 if args.quick else 150)

LETTERS = "_ bmopw"  # "_" is for padding
WORDS = mg.tensor([[LETTERS.index(letter) for letter in word] for word in ("bob ", "mom ", "pop ", "wow ")])
BATCH, STEPS, HIDDEN = 32, 16, 24


def text(batch=BATCH):
    """Inputs and targets, each (batch, time). The target is the next letter."""
    letters = WORDS[mg.randint(0, 4, (batch, 5))].flatten(1)
    return letters[:, :STEPS], letters[:, 1 : STEPS + 1]


# %% [markdown]
# ## A model that learns
#
# Before you train, work out which loss to expect. Here one letter in four starts a word. That letter is one of four, at
# random, and all others follow from it. So the best possible loss is $\frac14 \ln 4 = 0.35$. A model with no memory
# cannot know what follows an `o`, or whether a `b` starts or ends its word. Its best loss is 1.04.
#
# `train` is an ordinary training loop. It calls `mg.diagnose` in its first three updates, because some mistakes show
# only from one update to the next.


# %%
class NextLetter(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(len(LETTERS), 8)
        self.rnn = nn.LSTM(8, HIDDEN, batch_first=True)
        self.head = nn.Linear(HIDDEN, len(LETTERS))

    def forward(self, x):
        output, _ = self.rnn(self.embed(x))
        return self.head(output)

    def loss(self):
        x, y = text()
        return F.cross_entropy(self(x).flatten(0, 1), y.flatten())


def usual_update(loss, optimizer):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


results = {}


def train(Model, update=usual_update):
    mg.manual_seed(args.seed)
    model = Model()
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    findings, losses = {}, []
    for number in range(UPDATES):
        loss = model.loss()
        update(loss, optimizer)
        losses.append(loss.item())
        if number < 3:
            findings |= {finding.kind: finding for finding in mg.diagnose(loss, optimizer)}

    last = sum(losses[-10:]) / len(losses[-10:])
    print(f"\n{Model.__name__}, {update.__name__}: the loss goes from {losses[0]:.2f} to {last:.2f}")
    print(*findings.values() or ["no findings"], sep="\n")
    return list(findings.values()), last


results["correct"] = train(NextLetter)

# %% [markdown]
# Each of the first seven mistakes changes a few lines of this program. Where no fixed version is shown, this is it.
#
# ## 1. The batch is read as time
#
# Our inputs are (batch, time). Without `batch_first=True`, a layer takes the first axis as time. It then runs from one
# sequence to the next, and never along the text.


# %%
class BatchAsTime(NextLetter):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(8, HIDDEN)


results["batch-as-time"] = train(BatchAsTime)

# %% [markdown]
# The loss falls, but it stops near 1.04: the model has no memory. A finding gives the line, what was measured, why it
# matters, and the fix.
#
# ## 2. The state is not carried
#
# A cell that is given no state starts from zeros. In this loop it does so at every step.


# %%
class StateNotCarried(NextLetter):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTMCell(8, HIDDEN)

    def forward(self, x):
        outputs = []
        for t in range(STEPS):
            h, _ = self.rnn(self.embed(x[:, t]))
            outputs.append(h)
        return self.head(mg.stack(outputs, dim=1))


class StateCarried(StateNotCarried):
    def forward(self, x):
        outputs, state = [], None
        for t in range(STEPS):
            state = self.rnn(self.embed(x[:, t]), state)
            outputs.append(state[0])
        return self.head(mg.stack(outputs, dim=1))


results["state-not-carried"] = train(StateNotCarried)
results["state-not-carried, fixed"] = train(StateCarried)

# %% [markdown]
# Again the loss stops near 1.04. Two different mistakes give the same curve, so the curve cannot tell you which you
# made.
#
# ## 3. Softmax, twice
#
# `cross_entropy` takes logits, and applies softmax itself. Probabilities lie between 0 and 1, so after a second softmax
# no letter can get more than $e / (e + 6) = 0.31$. The loss then stays above $-\ln 0.31 = 1.17$.


# %%
class DoubleSoftmax(NextLetter):
    def forward(self, x):
        output, _ = self.rnn(self.embed(x))
        return F.softmax(self.head(output), dim=-1)


results["double-softmax"] = train(DoubleSoftmax)

# %% [markdown]
# ## 4. The target is the input
#
# The next two mistakes give a loss that is too *good*. Here the targets are not shifted by one step. The model learns
# to copy the letter that it has just read.


# %%
class TargetIsInput(NextLetter):
    def loss(self):
        x, _ = text()
        return F.cross_entropy(self(x).flatten(0, 1), x.flatten())


results["target-is-input"] = train(TargetIsInput)

# %% [markdown]
# ## 5. The model sees the future
#
# The reverse direction of a bidirectional layer has already read the next letter, which is the target. The loss goes
# below 0.35, which no true prediction can do. Such a model cannot write text, where no next letter exists yet.


# %%
class SeesFuture(NextLetter):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(8, HIDDEN // 2, batch_first=True, bidirectional=True)


results["sees-future"] = train(SeesFuture)

# %% [markdown]
# ## 6. A layer is not trained
#
# A layer in a plain Python list is not in `model.parameters()`. It gets a gradient, but the optimizer never updates it.
# `nn.ModuleList` is the list that registers its layers.


# %%
class InAList(NextLetter):
    def __init__(self):
        super().__init__()
        self.hidden = [nn.Linear(HIDDEN, HIDDEN)]

    def forward(self, x):
        output, _ = self.rnn(self.embed(x))
        for layer in self.hidden:
            output = F.relu(layer(output))
        return self.head(output)


class InAModuleList(InAList):
    def __init__(self):
        super().__init__()
        self.hidden = nn.ModuleList(self.hidden)


results["not-trained"] = train(InAList)
results["not-trained, fixed"] = train(InAModuleList)

# %% [markdown]
# This task is so easy that the other layers make up for the one that stays random. The loss hides the mistake.
#
# ## 7. The gradient is never zeroed
#
# `backward()` adds to `.grad`. Without `zero_grad()`, each update uses the sum of all gradients so far. This mistake is
# in the loop, and the model is the correct one.


# %%
def update_without_zeroing(loss, optimizer):
    loss.backward()
    optimizer.step()


results["stale-gradient"] = train(NextLetter, update_without_zeroing)

# %% [markdown]
# The old gradients keep pushing the weights after they have passed the minimum, so the loss stays above 0.35.
#
# ## 8. The loss reads one sequence
#
# Now a task with one answer for each sequence: which word came last? A guess has the loss $\ln 4 = 1.39$.
#
# With `batch_first=True`, the last step is `output[:, -1]`. `output[-1]` is every step of the last *sequence*. If the
# batch has as many sequences as steps, the shapes fit and nothing fails.


# %%
class LastWord(NextLetter):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(HIDDEN, 4)

    def forward(self, x):
        output, _ = self.rnn(self.embed(x))
        return self.head(output[:, -1])

    def loss(self):
        words = mg.randint(0, 4, (16, 4))  # 16 sequences of 16 letters
        return F.cross_entropy(self(WORDS[words].flatten(1)), words[:, -1])


class OneRow(LastWord):
    def forward(self, x):
        output, _ = self.rnn(self.embed(x))
        return self.head(output[-1])


results["one-row"] = train(OneRow)
results["one-row, fixed"] = train(LastWord)

# %% [markdown]
# ## 9. The loss reads the padding
#
# Sequences of different lengths are padded to the longest. The last state of a short sequence then comes after many
# steps of padding, and the model must carry its answer through them all. The fix is to tell the layer the lengths, as
# tutorial 8 does.


# %%
class ReadsPadding(LastWord):
    def forward(self, x, lengths):
        _, (h_n, _) = self.rnn(self.embed(x))
        return self.head(h_n[-1])

    def loss(self):
        sentences = [mg.randint(0, 4, (size,)) for size in (1, 2, 2, 3, 3, 4, 5, 12)]
        letters = [WORDS[words].flatten() for words in sentences]
        x = nn.utils.rnn.pad_sequence(letters, batch_first=True)
        y = mg.stack([words[-1] for words in sentences])
        return F.cross_entropy(self(x, [len(row) for row in letters]), y)


class SkipsPadding(ReadsPadding):
    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(self.embed(x), lengths, batch_first=True, enforce_sorted=False)
        _, (h_n, _) = self.rnn(packed)
        return self.head(h_n[-1])


results["reads-padding"] = train(ReadsPadding)
results["reads-padding, fixed"] = train(SkipsPadding)

# %% [markdown]
# ## 10. The gates are saturated
#
# The last task reads the air pressure for 16 hours, and says whether it rose. A guess has the loss $\ln 2 = 0.69$. The
# inputs are near 1,000 hPa. That pushes the sigmoids and the tanh to their ends, where the slope is 0 (tutorial 4). The
# fix is to subtract the mean, and divide by the standard deviation.


# %%
class RawPressure(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.LSTM(1, HIDDEN, batch_first=True), nn.Linear(HIDDEN, 2)

    def forward(self, pressure):
        output, _ = self.rnn(pressure)
        return self.head(output[:, -1])

    def loss(self):
        pressure = 1013 + mg.randn(BATCH, STEPS, 1).cumsum(1)
        rose = pressure[:, -1, 0] > pressure[:, 0, 0]
        return F.cross_entropy(self(pressure), rose.long())


class ScaledPressure(RawPressure):
    def forward(self, pressure):
        return super().forward((pressure - 1013) / 3)


results["saturated"] = train(RawPressure)
results["saturated, fixed"] = train(ScaledPressure)

# %% [markdown]
# ## Watch it learn
#
# A model with no findings may still fail to learn. `mg.watch` shows what happens inside it. Give it the loss of each
# update. At every fifth update it also measures the gradient's norm, each gate's mean, and the **reach**: for how many
# steps back the gradient keeps 1% of its size.
#
# This task needs a long memory: which word came *first*?


# %%
class FirstWord(LastWord):
    def loss(self):
        words = mg.randint(0, 4, (BATCH, 4))
        return F.cross_entropy(self(WORDS[words].flatten(1)), words[:, 0])


def watched(Model):
    mg.manual_seed(args.seed)
    model, watch = Model(), mg.watch(every=5)
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    for _ in range(UPDATES):
        loss = model.loss()
        usual_update(loss, optimizer)
        watch.add(loss)

    reach = watch.reach["rnn"]
    print(f"\n{Model.__name__}: the loss goes from {watch.losses[0]:.2f} to {watch.losses[-1]:.2f}")
    print(f"the gradient reaches {reach[0]:.0f} of {STEPS} steps at first, and {reach[-1]:.0f} at the end")
    return watch


forgetting = watched(FirstWord)
show(forgetting.plot(), "forgetting", args)

# %% [markdown]
# The loss stays at a guess, and the gradient norm looks normal. The reach shows the cause. The first word is more than
# 12 steps before the loss, and the gradient reaches only about 7. That is usual for a new LSTM: its forget gate `f` is
# near 0.5, so each step halves the gradient. Training even closes the gates, since what the model remembers is noise.
#
# So start with the forget gate open, as tutorial 6 does.


# %%
class OpenForgetGate(FirstWord):
    def __init__(self):
        super().__init__()
        self.rnn.bias_hh_l0.data[HIDDEN : 2 * HIDDEN] += 3  # the order is i, f, g, o


remembering = watched(OpenForgetGate)
show(remembering.plot(), "remembering", args)

# %% [markdown]
# Now `f` starts near 0.95, the gradient reaches all 16 steps, and the loss falls. Once the loss is near 0, the reach
# may fall again. That does no harm, since little is left to learn.
#
# `minigrad run --every 5 script.py` makes this plot for a script of yours, and prints its findings, with no edit.
# No findings does not mean no mistakes: `diagnose` knows these ten, and is silent when it is in doubt.
#
# ## Things to try
#
# 1. In `LastWord`, draw 15 sequences in place of 16, and train `OneRow` again. Why is it now an error?
# 2. Use `F.log_softmax` in `DoubleSoftmax`. The loss is now as good as that of `NextLetter`. Why does a second
#    `log_softmax` change nothing?
# 3. Compare `watched(RawPressure).plot()` with `watched(ScaledPressure).plot()`. The saturated gates hardly change.
#    Their means are not near 0 or 1: why not?
# 4. Add 1 in place of 3 to the forget gate's bias. How far does the gradient reach, and does the model learn?
