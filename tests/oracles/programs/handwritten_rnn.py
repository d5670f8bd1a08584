"""Tell rising from falling sequences with an RNN written by hand."""

import numpy as np
import torch
import torch.nn as nn


class RNN(nn.Module):
    def __init__(self, input_size, hidden_size, classes):
        super().__init__()
        self.hidden_size = hidden_size
        self.to_hidden = nn.Linear(input_size + hidden_size, hidden_size)
        self.to_output = nn.Linear(hidden_size, classes)
        self.log_softmax = nn.LogSoftmax(dim=1)

    def forward(self, x):
        hidden = torch.zeros(x.size(0), self.hidden_size).to(x)
        states = []
        for t in range(x.size(1)):
            hidden = torch.tanh(self.to_hidden(torch.cat((x[:, t], hidden), dim=1)))
            states.append(hidden.unsqueeze(1))
        states = torch.cat(states, dim=1)
        return self.log_softmax(self.to_output(states[:, -1, :] + states.mean(dim=1)))


def encode(digits):
    one_hot = torch.zeros(len(digits), 10)
    for position, digit in enumerate(digits):
        one_hot[position][digit] = 1
    return one_hot


rows = np.sort(np.random.default_rng(0).integers(10, size=(16, 5)))
inputs = torch.stack([encode(row[::-1] if i % 2 else row) for i, row in enumerate(rows)])
labels = torch.LongTensor([i % 2 for i in range(len(rows))])
model = RNN(10, 8, 2)


def train(updates):
    criterion = nn.NLLLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    losses = []
    for _ in range(updates):
        loss = criterion(model(inputs.type_as(model.to_hidden.weight)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def predict():
    with torch.no_grad():
        _, predicted = torch.max(model(inputs.type_as(model.to_hidden.weight)).data, 1)
        return [*predicted.tolist(), (predicted == labels).sum().item(), predicted.eq(labels).float().mean().item()]
