"""Continue sine waves with two LSTM cells."""

import numpy as np
import torch
import torch.nn as nn
import torch.optim as optim


class Forecaster(nn.Module):
    def __init__(self, size=10):
        super().__init__()
        self.size = size
        self.lower = nn.LSTMCell(1, size)
        self.upper = nn.LSTMCell(size, size)
        self.linear = nn.Linear(size, 1)

    def forward(self, series, future=0):
        h1, c1, h2, c2 = (torch.zeros(series.size(0), self.size, dtype=series.dtype) for _ in range(4))
        known, outputs = series.split(1, dim=1), []
        for t in range(len(known) + future):
            h1, c1 = self.lower(known[t] if t < len(known) else outputs[-1], (h1, c1))
            h2, c2 = self.upper(h1, (h2, c2))
            outputs += [self.linear(h2)]
        return torch.stack(outputs, 1).squeeze(2)


waves = np.sin((np.arange(16) + np.arange(0, 30, 5).reshape(-1, 1)) / 3)
model = Forecaster()


def data():
    return torch.from_numpy(waves).to(model.linear.weight.dtype)


def train(updates):
    criterion, optimizer = nn.MSELoss(), optim.RMSprop(model.parameters(), lr=0.005)

    def closure():
        optimizer.zero_grad()
        loss = criterion(model(data()[:, :-1]), data()[:, 1:])
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(updates)]


def predict():
    return model(data()[:1], future=4).detach().numpy()[0, -4:].tolist()
