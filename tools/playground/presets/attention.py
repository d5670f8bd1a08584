import minigrad as mg
from minigrad import nn

sharpness = 1.0  # 0..10

encoder = nn.RNN(3, 4)
decoder = nn.RNNCell(4, 4)

source = mg.randn(4, 1, 3)  # steps, batch, features
states, last = encoder(source)
keys = states[:, 0]
s = last[0]
loss = mg.tensor(0.0)
for target in mg.randn(2, 1, 4):
    scores = sharpness * s @ keys.T
    weights = mg.softmax(scores, dim=1)
    context = weights @ keys
    s = decoder(context, s)
    loss = loss + (s - target).square().mean()
loss.backward()
