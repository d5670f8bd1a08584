import torch
from torch import nn

gru = nn.GRU(input_size=3, hidden_size=8, batch_first=True)
head = nn.Linear(8, 2)
criterion = nn.CrossEntropyLoss()

x = torch.randn(4, 4, 3)  # 4 sequences of 4 steps
labels = torch.tensor([0, 1, 1, 0])  # one for each sequence

out, _ = gru(x)
logits = head(out[-1])
loss = criterion(logits, labels)
loss.backward()
