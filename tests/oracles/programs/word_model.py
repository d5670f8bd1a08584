"""A word model with tied weights, a carried state, and updates by hand."""

import math

import torch
import torch.nn as nn
import torch.nn.functional as F

words = ("the cat sat on the mat and the dog lay by the door while the bird sang " * 30).split()
vocabulary = {word: i for i, word in enumerate(sorted(set(words)))}


class WordModel(nn.Module):
    def __init__(self, kind, tokens, size, layers):
        super().__init__()
        self.size, self.layers = size, layers
        self.drop = nn.Dropout(0.0)
        self.encoder = nn.Embedding(tokens, size)
        self.rnn = getattr(nn, kind)(size, size, layers)
        self.decoder = nn.Linear(size, tokens)
        self.decoder.weight = self.encoder.weight
        self.encoder.weight.data.uniform_(-0.5, 0.5)
        nn.init.zeros_(self.decoder.bias)
        for name, parameter in self.rnn.named_parameters():
            if "bias" in name:
                parameter.data[size : 2 * size].fill_(1.0)

    def forward(self, tokens, hidden):
        self.rnn.flatten_parameters()
        output, hidden = self.rnn(self.drop(self.encoder(tokens)), hidden)
        return F.log_softmax(self.decoder(output).view(-1, len(vocabulary)), dim=1), hidden

    def init_hidden(self, batch):
        weight = next(self.parameters()).data
        return weight.new_zeros(self.layers, batch, self.size), weight.new(self.layers, batch, self.size).zero_()


def cut_history(state):
    return state.detach() if isinstance(state, torch.Tensor) else tuple(cut_history(part) for part in state)


ids = torch.tensor([vocabulary[word] for word in words]).type(torch.int64)
columns = ids.narrow(0, 0, ids.size(0) // 4 * 4).view(4, -1).t().contiguous()
model = WordModel("LSTM", len(vocabulary), 12, 2)


def train(updates, span=5, lr=2.0):
    model.train()
    hidden, losses = model.init_hidden(4), []
    for start in range(0, updates * span, span):
        model.zero_grad()
        output, hidden = model(columns[start : start + span], cut_history(hidden))
        loss = F.nll_loss(output, columns[start + 1 : start + 1 + span].view(-1))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for p in model.parameters():
            p.data.add_(p.grad, alpha=-lr)
        losses.append(loss.item())
    return losses


@torch.no_grad()
def predict():
    model.eval()
    token, hidden, results = torch.zeros(1, 1, dtype=torch.long), model.init_hidden(1), []
    for _ in range(5):
        output, hidden = model(token, hidden)
        weights = output.squeeze().div(0.8).exp().cpu()
        assert 0 <= torch.multinomial(weights, 1)[0] < len(vocabulary)
        token.fill_(weights.argmax())
        results.append(math.log(weights[token.item()]))
    return results
