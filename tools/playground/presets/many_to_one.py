import minigrad as mg
from minigrad import nn

words = ["not", "a", "bad", "film"]
embedding = nn.Embedding(len(words), 3)
rnn = nn.RNN(3, 4)
head = nn.Linear(4, 2)

tokens = mg.arange(len(words)).unsqueeze(1)  # steps, batch
outputs, _ = rnn(embedding(tokens))
logits = head(outputs[-1])
positive = mg.tensor([1])
loss = nn.functional.cross_entropy(logits, positive)
loss.backward()
mg.draw(loss, labels=words, detail="cell")
