import minigrad as mg
from minigrad import nn

position = 2  # 0..4

rnn = nn.RNN(3, 4, bidirectional=True)
head = nn.Linear(8, 1)

x = mg.randn(5, 1, 3)  # steps, batch, features
outputs, _ = rnn(x)
y = head(outputs[position])  # both directions' states at one step
loss = (y - 1).square().sum()
loss.backward()
