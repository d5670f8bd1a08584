import minigrad as mg
from minigrad import nn

steps = 4  # 2..8

start = nn.Linear(3, 4)
cell = nn.RNNCell(1, 4)
head = nn.Linear(4, 1)

condition = mg.randn(1, 3)  # the only input
h = mg.tanh(start(condition))
y = mg.zeros(1, 1)
loss = mg.tensor(0.0)
for target in mg.linspace(0, 1, steps):
    h = cell(y, h)  # the last output is the next input
    y = head(h)
    loss = loss + (y - target).square().sum()
loss.backward()
