"""A bidirectional classifier of ragged sequences, fed by a DataLoader."""

import random

import torch
from torch import nn, optim
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, Dataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Reviews(Dataset):
    def __init__(self):
        chance = random.Random(0)
        self.rows = [[chance.randint(1, 9) for _ in range(chance.randint(1, 7))] for _ in range(38)]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return torch.tensor(self.rows[index], dtype=torch.long), float(self.rows[index][0] > 4)


def collate(batch):
    rows, labels = zip(*batch, strict=True)
    return pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows]), torch.FloatTensor(labels)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 6, padding_idx=0)
        self.lstm = nn.LSTM(6, 5, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(20), nn.Linear(20, 8), nn.ReLU(inplace=True), nn.Linear(8, 1))

    def forward(self, text, lengths):
        packed = pack_padded_sequence(self.embedding(text), lengths.cpu(), batch_first=True, enforce_sorted=False)
        packed_output, (hidden, _) = self.lstm(packed)
        output, output_lengths = pad_packed_sequence(packed_output, batch_first=True)
        mean = output.sum(1) / output_lengths.unsqueeze(1).to(device)
        return self.head(torch.cat((hidden[-2, :, :], hidden[-1, :, :], mean), dim=1)).squeeze(1)


loader = DataLoader(Reviews(), batch_size=8, shuffle=False, collate_fn=collate, num_workers=0)
model = Classifier().to(device)


def train(updates):
    criterion = nn.BCEWithLogitsLoss().to(device)
    optimizer = optim.Adam(filter(lambda p: p.requires_grad, model.parameters()), lr=0.01)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    losses = []
    for _ in range(updates // len(loader)):
        for text, lengths, labels in loader:
            optimizer.zero_grad()
            logits = model(text.to(device), lengths)
            loss = criterion(logits, labels.to(device, dtype=logits.dtype))
            loss.backward()
            optimizer.step()
            losses.append(loss.detach().cpu().numpy().item())
        scheduler.step()
    return losses


def predict():
    model.eval()
    with torch.inference_mode():
        text, lengths, labels = next(iter(loader))
        correct = (torch.round(torch.sigmoid(model(text, lengths))) == labels).float()
        return [*correct.tolist(), float(correct.sum() / len(correct))]
