"""Reverse a sequence with an encoder, a decoder and additive attention."""

import random

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim

PAD, BOS, TOKENS, SIZE = 0, 1, 9, 8


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(3 * SIZE, SIZE)
        self.v = nn.Parameter(torch.rand(SIZE))

    def forward(self, hidden, memory, mask):
        query = hidden.unsqueeze(1).repeat(1, memory.shape[1], 1)
        scores = torch.sum(self.v * torch.tanh(self.mix(torch.cat((query, memory), dim=2))), dim=2)
        return F.softmax(scores.masked_fill(mask == 0, -float("inf")), dim=1)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, SIZE)
        self.encoder = nn.GRU(SIZE, SIZE, bidirectional=True)
        self.bridge = nn.Linear(2 * SIZE, SIZE)
        self.attention = Attention()
        self.decoder = nn.GRU(3 * SIZE, SIZE)
        self.out = nn.Linear(SIZE, TOKENS)

    def forward(self, source, target, teach):
        memory, hidden = self.encoder(self.embedding(source))
        memory = memory.permute(1, 0, 2)
        hidden = torch.tanh(self.bridge(hidden.transpose(0, 1).contiguous().view(source.size(1), -1))).unsqueeze(0)
        outputs = torch.zeros(len(target), source.shape[1], TOKENS, dtype=memory.dtype, device=source.device)
        token = torch.empty(source.shape[1], dtype=torch.long).fill_(BOS)
        for t in range(len(target)):
            weights = self.attention(hidden[-1], memory, (source != PAD).t())
            context = torch.bmm(weights.unsqueeze(1), memory).transpose(0, 1)
            output, hidden = self.decoder(torch.cat((F.relu(self.embedding(token[None])), context), 2), hidden)
            logits = self.out(output.squeeze(0))
            outputs[t] = logits
            token = target[t] if teach() else logits.topk(1).indices.squeeze(-1).detach()
        return outputs


def initialise(module):
    if isinstance(module, nn.Linear):
        nn.init.xavier_uniform_(module.weight)
        module.bias.data.zero_()


digits = np.random.default_rng(0).integers(2, TOKENS, size=(5, 12))
source, target = torch.from_numpy(digits), torch.from_numpy(digits).flip(0)
source[-1, :4] = PAD
target[:, :4] = torch.cat([target[1:, :4], torch.full((1, 4), PAD)])
model = Translator().apply(initialise)


def train(updates):
    chance, losses = random.Random(0), []
    optimizer = optim.AdamW(model.parameters(), lr=0.02)
    criterion = nn.CrossEntropyLoss(ignore_index=PAD)
    for _ in range(updates):
        optimizer.zero_grad()
        outputs = model(source, target, lambda: chance.random() < 0.5)
        loss = 0
        for t in range(target.size(0)):
            loss += criterion(outputs[t], target[t])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1)
        optimizer.step()
        losses.append(loss.item() / target.size(0))
    return losses


def predict():
    with torch.set_grad_enabled(False):
        return model(source, target, lambda: False).argmax(2).view(-1).tolist()
